"""A label folder as a COCO data set: `annotations.json` and `images/`."""

from typing import Any

from boxseg.core.coco_json import coco_categories, coco_image, write_coco
from boxseg.core.polygons import to_polygons
from boxseg.core.processes import map_cores
from boxseg.core.records import Sample
from boxseg.core.run_lengths import decode_runs, encode
from boxseg.datamodules.formats.writing import Export

INDEX = "annotations.json"


def write(export: Export) -> None:
    root = export.out / "images"

    def image(sample: Sample) -> dict[str, Any]:
        return coco_image(sample, sample.name + export.copy_image(sample, root / sample.name).suffix)

    def annotations(sample: Sample) -> list[dict[str, Any]]:
        rows = []
        for box in sample.boxes:
            row = {key: value for key, value in box.truth.items() if key not in ("ignore_mask", "whole_mask")}
            if not box.crowd and not export.polygons and row.keys() == box.truth.keys():  # no unsure part
                runs = decode_runs(row.get("segmentation"), sample.shape)
                row |= {"area": runs.area, "segmentation": runs.rle}
            elif not box.crowd:
                mask = export.folder.mask(sample, box)
                row["area"] = int(mask.whole.sum())
                if export.polygons:
                    row["segmentation"] = [part.ravel().tolist() for part in to_polygons(mask.whole, mask.window)]
                else:
                    row["segmentation"] = encode(mask.whole, mask.window, sample.shape)
            rows.append(row)
        return rows

    rows = (row for rows in map_cores(annotations, export.samples) for row in rows)
    write_coco(export.out / INDEX, map_cores(image, export.samples), rows, coco_categories(export.folder.classes))
