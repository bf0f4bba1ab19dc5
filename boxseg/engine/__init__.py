"""The job that fills a label folder, ranks, and the loop over rounds."""
