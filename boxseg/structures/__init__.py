"""Typed records: boxes, masks, classes, data sets and settings. No torch."""
