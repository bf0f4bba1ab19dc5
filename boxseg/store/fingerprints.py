"""The fingerprint of what an image's result was made from, by which a job knows what it need not do again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from boxseg.structures.digests import digest
from boxseg.structures.records import ClassMap, Sample

UNKNOWN = "unknown"
"""In place of a fingerprint that was not kept. It equals no other."""


class Fingerprint(NamedTuple):
    inputs: str
    """Of everything that an image's result depends on."""
    image: str
    """Of the image's file alone."""


def inputs_fingerprint(files: Sequence[str | None], sample: Sample, classes: ClassMap, detecting: bool = False) -> str:
    """`files` has the digests of the image and of the other files that its result depends on."""
    boxes = [(box.corners, box.label, box.crowd) for box in sample.boxes]
    parts: list[Any] = [files, boxes, sample.upright, classes.ignore_index]
    if detecting:
        parts.append(classes.names)
    elif detected := [(box.score, box.mask) for box in sample.boxes if box.score is not None or box.mask]:
        parts.append(detected)
    if rendering := sample.rendering.record():
        parts.append(rendering)
    return digest(*parts)
