"""Records, image decoding, errors and the label folder. Nothing here imports torch."""
