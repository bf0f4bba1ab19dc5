"""A label folder as a YOLO-seg data set, with one polygon for each object. The format has no crowds."""

import yaml

from boxseg.core.files import write_text
from boxseg.core.polygons import join, to_polygons
from boxseg.core.records import Sample
from boxseg.datamodules.formats.writing import Export

INDEX = "data.yaml"


def write(export: Export) -> None:
    def convert(sample: Sample) -> None:
        export.copy_image(sample, export.out / "images" / export.split)
        lines = []
        for box, mask in export.objects(sample):
            points = join(to_polygons(mask.whole, mask.window)) / sample.shape[::-1]
            lines.append(f"{box.label - 1} {' '.join(f'{value:.6f}' for value in points.ravel())}\n")
        if sample.annotated:
            write_text(export.out / "labels" / export.split / f"{sample.name}.txt", "".join(lines))

    list(export.map(convert, export.samples))
    # Ultralytics needs both `train` and `val`.
    config = dict.fromkeys(("train", "val", export.split), f"images/{export.split}")
    names = {"names": dict(enumerate(export.folder.classes.names))}
    note = "# train and val are the same images; point one of them at other data before you trust a score.\n"
    write_text(export.out / INDEX, note + yaml.safe_dump(config | names, allow_unicode=True, sort_keys=False))
