"""One module for each annotation format. Nothing here imports torch."""
