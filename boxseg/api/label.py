"""`boxseg label`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from boxseg.engine.data import going_on_in, seeded_choice
from boxseg.engine.detections import OWN_BOXES, BoxSource, load_boxed
from boxseg.engine.folder_job import Summary
from boxseg.engine.labelling import fill_with_masks, own_method
from boxseg.engine.team import join_team, on_devices
from boxseg.io.files import PathLike
from boxseg.labelgen.base import Options
from boxseg.labelgen.registry import check_options, create_generator, implied_method
from boxseg.store.layout import semantic_path
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Reading


@on_devices
def label(
    data: PathLike,
    out: PathLike,
    *,
    method: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    sample: int | None = None,
    detections: PathLike | None = None,
    detector: PathLike | None = None,
    min_score: float | None = None,
    category_ids: PathLike | None = None,
    model: PathLike | None = None,
    boundaries: PathLike | None = None,
    proposals: PathLike | None = None,
    leaves: str = "watershed",
    plain: bool = False,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
) -> Summary:
    """Write a mask for every box of `data` to the label folder `out`. A second call does only what is missing.

    With no `method`, a folder that exists goes on with its own, and a new one gets `box-sam`.
    `detections` or a `detector` replace the data's own boxes. `sample` takes only so many images, chosen by the seed.
    """
    team = join_team(device)
    options = Options(device, seed, plain, boundaries, model, proposals, leaves)
    method = method or team.on_rank_zero(lambda: own_method(Path(out))) or implied_method(options)
    check_options(method, options)
    if sample is not None and sample < 1:
        raise BoxsegError(f"--sample must be 1 or more, not {sample}")
    source = BoxSource(detections or (None if detector else OWN_BOXES), detector, min_score, category_ids)
    reading = team.on_rank_zero(lambda: going_on_in(out, Reading.of(format, columns, bands, levels, page)))
    boxed = load_boxed(data, split, images, source, device, reading=reading)
    if sample:
        candidates = boxed.dataset.samples
        chosen = seeded_choice([each for each in candidates if each.objects or boxed.detect], sample, seed)
        # What an earlier run has done stays.
        chosen |= team.on_rank_zero(lambda: {s.name for s in candidates if semantic_path(Path(out), s.name).exists()})
        boxed = replace(boxed, dataset=replace(boxed.dataset, samples=tuple(s for s in candidates if s.name in chosen)))
    return fill_with_masks(boxed, Path(out), method, create_generator(method, options), team)
