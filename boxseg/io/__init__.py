"""Bytes: files, images, run-length codes and polygons. No torch."""
