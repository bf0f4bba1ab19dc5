"""The objects of a label folder."""

import numpy as np

from boxseg.io.run_lengths import decode_runs
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Box, Sample
from boxseg.structures.windows import Window


def read_mask(sample: Sample, box: Box) -> BoxMask:
    """Its window is the box's, unless the mask reaches further, as a panoptic segment may."""
    row, keys = box.truth, ("segmentation", "ignore_mask", "whole_mask")
    runs = {key: decode_runs(row.get(key), sample.shape) for key in keys if key in row or key == keys[0]}
    window = Window.of(box.corners, sample.shape).joined(runs[keys[0]].extent)
    foreground, unsure, guess = (np.ascontiguousarray(runs[key].mask(window)) if key in runs else None for key in keys)
    assert foreground is not None
    return BoxMask(window, foreground, unsure, row.get("quality"), guess)
