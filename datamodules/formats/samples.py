"""Turning what a reader has listed into samples: measuring the images, and checking the boxes against them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from boxseg.datamodules.formats.listing import Entry, Listing, Problems
from boxseg.datamodules.formats.plausibility import check_boxes
from boxseg.io.files import relative_name
from boxseg.io.images import decode, read_header
from boxseg.io.processes import map_cores
from boxseg.io.raster_files import Header
from boxseg.io.threads import map_threads
from boxseg.structures import limits
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.reading import Columns, Reading
from boxseg.structures.records import Box, Sample, fit_box
from boxseg.structures.rendering import Levels, Rendering, choose_levels, value_range

_MEASURED = 24  # images, spread over the data set, that choose its levels
_SLACK = 2.0  # pixels by which a box may overhang its image


def build_samples(listing: Listing, reading: Reading, problems: Problems) -> tuple[Sample, ...]:
    """Measure each image, put its boxes in order, and give ids to what has none."""
    named, rendering = _by_name(listing, problems), reading.rendering.over(reading.inherited)
    has_ids = all(entry.id is not None for entry in named.values())
    names = list(named) if has_ids else sorted(named)
    headers = list(map_cores(lambda name: _header(named[name], rendering), names))
    readable = [
        (named[name], header) for name, header in zip(names, headers, strict=True) if isinstance(header, Header)
    ]
    rendering = _with_levels(rendering, reading, readable, problems)
    box_ids, samples = count(1), []
    for position, (name, header) in enumerate(zip(names, headers, strict=True), 1):
        entry = named[name]
        with problems.at(entry.path):
            if len(os.fsencode(name.rpartition("/")[2])) > limits.NAME_BYTES:
                raise BoxsegError(f"its name is longer than the limit of {limits.NAME_BYTES} bytes; shorten it")
            if isinstance(header, ImageError):
                raise header
            if len(entry.boxes) > limits.BOXES_PER_IMAGE:
                raise BoxsegError(f"has {len(entry.boxes):,} boxes; the limit is {limits.BOXES_PER_IMAGE:,}")
            shape = _frame(entry, header)
            sample = Sample(
                name=name,
                path=entry.path,
                id=position if entry.id is None else entry.id,
                shape=shape,
                boxes=tuple(usable_boxes(entry, shape, box_ids, problems)),
                upright=shape == header.upright,
                annotated=entry.annotated,
                class_mask=entry.class_mask,
                object_mask=entry.object_mask,
                split=entry.split,
                panoptic=entry.panoptic,
                rendering=rendering,
            )
            samples.append(sample)
        if not entry.annotated:
            problems.add("note", entry.path, "has no label file, so it is taken to show no object")
    shapes = {sample.path: sample.shape for sample in samples}
    check_boxes(
        listing.entries, shapes, problems, confirmed=bool(reading.format or Columns.parse(reading.columns).order)
    )
    return tuple(samples)


def _by_name(listing: Listing, problems: Problems) -> dict[str, Entry]:
    """Each image under the name of its mask. One with no label file makes way for a namesake that has one."""
    named: dict[str, Entry] = {}
    for entry in sorted(listing.entries, key=lambda entry: not entry.annotated):
        inside = relative_name(entry.path, listing.image_root)
        name = entry.path.stem if inside.startswith("../") else inside.removesuffix(entry.path.suffix)
        if (other := named.setdefault(name, entry)) is entry:
            continue
        if other.path == entry.path:
            problems.add("error", entry.path, "is listed twice")
        elif other.annotated and not entry.annotated:
            problems.add("note", entry.path, f"is not used, since the labels of that name are for {other.path.name}")
        else:
            problems.add("error", entry.path, f"would share a mask with {other.path}; rename one")
    return named


def _header(entry: Entry, rendering: Rendering) -> Header | ImageError:
    try:
        return read_header(entry.path, rendering.page)
    except ImageError as error:
        return ImageError(*error.args)  # without the frames of its traceback


def _frame(entry: Entry, header: Header) -> tuple[int, int]:
    """The height and width that the boxes refer to: after EXIF rotation, unless the annotation states the other."""
    upright, stored = header.upright, header.stored
    stated = entry.stated_shape or upright
    if stated not in (upright, stored):
        raise ImageError(
            f"is {upright[1]}×{upright[0]}, but {entry.origin} says {stated[1]}×{stated[0]}, so its boxes may not fit"
        )

    def fit(shape: tuple[int, int]) -> bool:
        height, width = (side + _SLACK for side in shape)
        return all(max(box.corners[::2]) <= width and max(box.corners[1::2]) <= height for box in entry.boxes)

    if upright != stored and not entry.stated_shape and not fit(upright) and fit(stored):
        raise ImageError(
            f"its boxes overhang the EXIF-rotated image ({upright[1]}×{upright[0]}) but fit the stored one "
            f"({stored[1]}×{stored[0]}); state the width and height that they were drawn at in {entry.origin}"
        )
    return stated


def _with_levels(
    rendering: Rendering, reading: Reading, images: Sequence[tuple[Entry, Header]], problems: Problems
) -> Rendering:
    """With levels that suit the images of more than 8 bits, unless it has some."""
    if not rendering.bands and (wide := next(((e, h) for e, h in images if h.bands not in (1, 3)), None)):
        shown = "the first three are" if wide[1].bands > 3 else "the first is"
        problems.add("note", wide[0].path, f"has {wide[1].bands} bands, and {shown} used; --bands chooses others")
    deep = [entry for entry, header in images if header.depth]
    if reading.rendering.levels and images and not deep:
        problems.add("error", images[0][0].path, "--levels is for images of more than 8 bits, and there is none")
    if rendering.levels or not deep:
        return rendering

    def measure(entry: Entry) -> Levels | None:
        try:
            return value_range(decode(entry.path, rendering.page)[0], rendering.bands)
        except ImageError:  # it is named when it is read
            return None

    ranges = list(filter(None, map_threads(measure, deep[:: 1 + len(deep) // _MEASURED])))
    black, white = choose_levels(ranges, floating=any(header.depth == "float" for _, header in images))
    problems.add(
        "note", deep[0].path.parent, f"{black:g} is shown as black and {white:g} as white; --levels sets others"
    )
    return replace(rendering, levels=(black, white))


def usable_boxes(entry: Entry, shape: tuple[int, int], ids: Iterator[int], problems: Problems) -> Iterator[Box]:
    height, width = shape
    sx, sy = (width, height) if entry.relative else (1, 1)
    for position, box in enumerate(entry.boxes, 1):
        xa, ya, xb, yb = [round(float(v * s), 6) for v, s in zip(box.corners, (sx, sy, sx, sy), strict=True)]
        (corners, fault), swapped = fit_box((xa, ya, xb, yb), shape), xa > xb or ya > yb
        if swapped or fault:
            which = f"box {position} of {entry.path.name} ({xa:g}, {ya:g}, {xb:g}, {yb:g})"
            if fault:
                problems.add("box left out", entry.origin, f"{which} {fault}")
                continue
            problems.add("note", entry.origin, f"{which} had its corners swapped")
        truth = box.truth
        if entry.relative and isinstance(truth, list):
            truth = [[value * (sy if k % 2 else sx) for k, value in enumerate(polygon)] for polygon in truth]
        id = next(ids) if box.id is None else box.id
        # Spelt out, since `replace` is slow enough to show in a file of many boxes.
        yield Box(
            corners=corners,
            label=box.label,
            id=id,
            crowd=box.crowd,
            difficult=box.difficult,
            score=box.score,
            bbox=None if swapped else box.bbox,
            truth=truth,
            mask=box.mask,
        )
