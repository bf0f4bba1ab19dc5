"""A label folder as a YOLO-seg data set, with one polygon for each object. The format has no crowds."""

import logging

import yaml

from boxseg.datamodules.formats.writing import Export
from boxseg.io.files import write_text
from boxseg.io.polygons import join, to_polygons
from boxseg.io.processes import map_cores
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Sample
from boxseg.structures.splits import ROLES, split_name

INDEX = "data.yaml"


def _place(sample: Sample, split: str) -> str:
    """Below `images/` and `labels/`. Readers swap a path's last `images` for `labels`, so it may have no other."""
    *folders, stem = Export.name(sample).split("/")
    kept = [folder for folder in folders if folder != "images" and split_name(folder) not in (split, sample.split)]
    return "/".join([split, *kept, stem])


def write(export: Export) -> None:
    splits, places = export.splits_with_validation(), dict[str, Sample]()
    for sample in export.samples:
        if (other := places.setdefault(_place(sample, splits[sample.name]), sample)) is not sample:
            raise BoxsegError(f"{sample.path}: would share a YOLO label file with {other.path}; rename one")

    def convert(sample: Sample) -> None:
        place, lines = _place(sample, splits[sample.name]), []
        export.copy_image(sample, export.out / "images" / place)
        for box, mask in export.objects(sample):
            points = join(to_polygons(mask.whole, mask.window)) / sample.shape[::-1]
            lines.append(f"{box.label - 1} {' '.join(map('{:.6f}'.format, points.ravel().tolist()))}\n")
        if sample.annotated:
            write_text(export.out / "labels" / f"{place}.txt", "".join(lines))

    list(map_cores(convert, export.samples))
    for needed in {"train", "val"} - set(splits.values()):  # Ultralytics needs both
        (export.out / "images" / needed).mkdir()
        logging.getLogger("boxseg").warning("no image is left for %s, so that split is empty", needed)
    folders = {split: f"images/{split}" for split in ROLES if (export.out / "images" / split).is_dir()}
    config = {**folders, "names": dict(enumerate(export.classes.names))}
    write_text(export.out / INDEX, yaml.safe_dump(config, allow_unicode=True, sort_keys=False))
