"""One object's mask, between the arrays that code works on and the run-length codes that a label folder keeps."""

import numpy as np

from boxseg.io.run_lengths import Rle, decode_runs, encode
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Box, Corners, Sample, StoredMask
from boxseg.structures.windows import Window


def encode_mask(mask: BoxMask, shape: tuple[int, int]) -> StoredMask:
    return StoredMask(
        segmentation=encode(mask.foreground, mask.window, shape),
        area=int(np.count_nonzero(mask.foreground)),
        quality=None if mask.quality is None else round(mask.quality, 4),
        ignore_mask=None if mask.unsure is None else encode(mask.unsure, mask.window, shape),
        whole_mask=None if mask.guess is None else encode(mask.guess, mask.window, shape),
    )


def decode_mask(stored: StoredMask, corners: Corners, shape: tuple[int, int]) -> BoxMask:
    """Its window is the box's, unless the mask reaches further, as a panoptic segment may."""
    runs = decode_runs(stored.segmentation, shape)
    window = Window.of(corners, shape).joined(runs.extent)
    unsure, guess = (
        None if code is None else np.ascontiguousarray(decode_runs(code, shape).mask(window))
        for code in (stored.ignore_mask, stored.whole_mask)
    )
    return BoxMask(window, np.ascontiguousarray(runs.mask(window)), unsure, stored.quality, guess)


def foreground_code(stored: StoredMask, shape: tuple[int, int]) -> Rle:
    """The sure foreground as a compressed run-length code, which is how all but crowds and imported masks are kept."""
    code = stored.segmentation
    return code if isinstance(code, dict) and isinstance(code["counts"], str) else decode_runs(code, shape).rle


def stored_mask(box: Box) -> StoredMask:
    """That of a box of a label folder."""
    assert box.stored, "only a label folder's boxes have stored masks"
    return box.stored


def read_mask(sample: Sample, box: Box) -> BoxMask:
    """The mask of a box of a label folder."""
    return decode_mask(stored_mask(box), box.corners, sample.shape)
