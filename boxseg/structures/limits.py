"""Sizes past which input is refused."""

PIXELS_PER_IMAGE = 120_000_000
CLICKS_PER_BOX = 200
BOXES_PER_IMAGE = 20_000
CLASSES = 65_534
ANNOTATION_BYTES = 2 << 30
YAML_BYTES = 4 << 20
NESTING = 64
"""Levels, in YAML. In JSON it is the parser's own limit."""
NAME_BYTES = 240
"""Of an image's name without its extension, so that the names made from it fit any file system."""
