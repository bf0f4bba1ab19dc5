"""A label folder as a YOLO-seg data set, with one polygon for each object. The format has no crowds."""

import logging

import yaml

from boxseg.core.errors import BoxsegError
from boxseg.core.files import write_text
from boxseg.core.polygons import join, to_polygons
from boxseg.core.processes import map_cores
from boxseg.core.records import Sample
from boxseg.datamodules.formats.writing import Export

INDEX = "data.yaml"


def _place(export: Export, sample: Sample) -> str:
    """Below `images/` and `labels/`. Readers swap a path's last `images` for `labels`, so it may have no other."""
    *folders, stem = sample.name.split("/")
    kept = [folder for folder in folders if folder not in ("images", export.split(sample), sample.split)]
    return "/".join([export.split(sample), *kept, stem])


def write(export: Export) -> None:
    places: dict[str, Sample] = {}
    for sample in export.samples:
        if (other := places.setdefault(_place(export, sample), sample)) is not sample:
            raise BoxsegError(f"{sample.path}: would share a YOLO label file with {other.path}; rename one")

    def convert(sample: Sample) -> None:
        place, lines = _place(export, sample), []
        export.copy_image(sample, export.out / "images" / place)
        for box, mask in export.objects(sample):
            points = join(to_polygons(mask.whole, mask.window)) / sample.shape[::-1]
            lines.append(f"{box.label - 1} {' '.join(map('{:.6f}'.format, points.ravel().tolist()))}\n")
        if sample.annotated:
            write_text(export.out / "labels" / f"{place}.txt", "".join(lines))

    list(map_cores(convert, export.samples))
    splits = {split: f"images/{split}" for split in sorted(set(map(export.split, export.samples)))}
    for needed in ("train", "val"):  # Ultralytics needs both
        if needed not in splits:
            splits[needed] = next(iter(splits.values()))
            logging.getLogger("boxseg").warning(
                "there is no %s split, so data.yaml names %s for it", needed, splits[needed]
            )
    config = {**splits, "names": dict(enumerate(export.folder.classes.names))}
    write_text(export.out / INDEX, yaml.safe_dump(config, allow_unicode=True, sort_keys=False))
