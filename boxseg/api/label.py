"""`boxseg label`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from boxseg.api.command import PathLike, command, generator_options

if TYPE_CHECKING:
    from boxseg.datamodules.formats.reader import Reader
    from boxseg.engine.folder_job import Summary
    from boxseg.labelgen.registry import Method


@command
def label(
    data: PathLike,
    out: PathLike,
    *,
    method: str | Method | None = None,
    method_options: Mapping[str, Any] | None = None,
    model: PathLike | None = None,
    boundaries: PathLike | None = None,
    proposals: PathLike | None = None,
    leaves: Literal["watershed", "slic", "seeds"] = "watershed",
    plain: bool = False,
    sample: int | None = None,
    detections: PathLike | None = None,
    detector: PathLike | None = None,
    min_score: float | None = None,
    category_ids: PathLike | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | Reader | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
) -> Summary:
    """Turn boxes into masks.

    It writes a mask for every box of the data to a label folder. A second call does only what is missing.

    Args:
        data: A VOC or YOLO folder, a COCO .json, a .csv of boxes, an annotation tool's export, or another data set.
        out: The label folder to write.
        method: box-sam, box-sam-fast, sam, box-net, grabcut+, grabcut+i, grabcut, mcg, mg+, box, box-i or ellipse;
            the class path of a `Generator`, or in Python the object; A,B for the consensus of two; or ground-truth
            for the data's own masks. By default a folder that exists goes on with its own, and a new one gets box-sam.
        method_options: The arguments of the method's generator, such as `reach` for box-sam.
        model: For box-sam, box-sam-fast and box-net, a run. For sam, a name on the hub or a folder.
        boundaries: For grabcut+ and mcg: a boundary network's run or weights, or a folder of boundary maps.
        proposals: For mcg: a folder of MCG's precomputed .mat files.
        leaves: For mcg: the hierarchy's smallest regions.
        plain: Use the paper's method without boxseg's added terms.
        sample: Label only so many images, chosen by the seed.

    Returns:
        The folder's `path`, the numbers of images `written` and `reused`, and the `problems`. It serves as a path.

    Example:
        >>> labels = boxseg.label("boxes.csv", "labels", method="grabcut+")
        >>> boxseg.report(labels)
    """
    from boxseg.engine.detections import OWN_BOXES, BoxSource, DataSource
    from boxseg.engine.labelling import label_source
    from boxseg.structures.reading import Reading

    named = {"model": model, "boundaries": boundaries, "proposals": proposals, "leaves": leaves, "plain": plain}
    return label_source(
        DataSource(data, split, images, Reading.of(format, columns, bands, levels, page)),
        Path(out),
        boxes=BoxSource(detections or (None if detector else OWN_BOXES), detector, min_score, category_ids),
        method=method,
        options=generator_options(named, method_options),
        sample=sample,
        device=device,
        devices=devices,
        seed=seed,
    )
