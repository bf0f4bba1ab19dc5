"""The label folder with its edits and views, and the run folder. No torch."""
