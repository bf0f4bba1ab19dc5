"""The page of a label folder: every mask, worst first, with pictures of as many as a browser takes well."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxseg.io.images import read_image, read_sample, resize_image
from boxseg.io.private_paths import last_name, without_folders
from boxseg.io.processes import map_cores
from boxseg.store.label_folder import LabelFolder
from boxseg.store.layout import overlay_path
from boxseg.store.objects import read_mask, stored_mask
from boxseg.structures.partition import Partition
from boxseg.structures.records import Box, Pixels, Sample
from boxseg.structures.sizes import shrunk
from boxseg.viz.overlay import class_overlay, object_overlay
from boxseg.viz.page import embedded, write_page
from boxseg.viz.partitions import partition_overlay

_OBJECT_SIZE, _IMAGE_SIZE, _PARTITION_SIZE = 168, 320, 480  # pixels


class _Row(NamedTuple):
    """One mask or, in a folder with no instances, one image."""

    sample: Sample
    classes: list[int]
    box: Box | None = None
    quality: float | None = None


def _pictured(rows: list[_Row], count: int) -> list[int]:
    """The first rows, after a sixth of the count has gone to the first rows of each class."""
    seen: Counter[int] = Counter()
    quota = count // (6 * max(1, len({label for row in rows for label in row.classes})))
    early = []
    for index, row in enumerate(rows):
        seen.update(row.classes)
        if any(seen[label] <= quota for label in row.classes):
            early.append(index)
    return list(dict.fromkeys([*early, *range(len(rows))]))[:count]


def _shareable(manifest: dict[str, Any]) -> dict[str, Any]:
    """Without this machine's folders."""
    places = [Path(manifest["source"]), Path(manifest["image_root"])]
    skipped = [{key: without_folders(text, places) for key, text in row.items()} for row in manifest["skipped"]]
    return manifest | {"source": last_name(manifest["source"]), "skipped": skipped}


def _partition_picture(folder: LabelFolder, sample: Sample) -> Pixels:
    """The job's own, unless the partition has been edited since."""
    if sample.name not in folder.edited_images and (path := overlay_path(folder.path, sample.name)).is_file():
        return read_image(path)
    state = folder.state(sample)
    records = [record for _, record in sorted(state.segments(), key=lambda pair: pair[0].id)]
    numbers = np.unique(state.segment_ids(), return_inverse=True)[1].astype(np.int32)
    partition = Partition(numbers, np.array([k if record else -1 for k, record in enumerate(records)]))
    return partition_overlay(
        read_sample(sample), partition, [record.class_name if record else "" for record in records]
    )


def write_label_report(folder: LabelFolder, path: Path, pictures: int) -> None:
    samples = list(folder.samples.values())
    instances = folder.has_instances and folder.kind != "partitions"
    if instances:
        rows = [
            _Row(sample, [box.label], box, stored_mask(box).quality) for sample in samples for box in sample.objects
        ]
        rows.sort(key=lambda row: row.quality or 0)
    else:
        present = map_cores(lambda sample: np.unique(folder.semantic(sample)).tolist(), samples)
        rows = [
            _Row(s, [k for k in found if 0 < k < len(folder.classes)])
            for s, found in zip(samples, present, strict=True)
        ]
    wanted = defaultdict(list)
    for index in _pictured(rows, pictures):
        wanted[rows[index].sample.name].append(index)

    def draw(name: str) -> dict[int, str]:
        sample = folder.samples[name]
        if folder.kind == "partitions":
            overlay = _partition_picture(folder, sample)
            return dict.fromkeys(wanted[name], embedded(resize_image(overlay, shrunk(overlay.shape, _PARTITION_SIZE))))
        image = read_sample(sample)
        return {
            index: embedded(
                object_overlay(image, read_mask(sample, box), _OBJECT_SIZE)
                if (box := rows[index].box)
                else class_overlay(image, folder.semantic(sample), _IMAGE_SIZE)
            )
            for index in wanted[name]
        }

    qualities = defaultdict(list)
    for row in rows:
        for label in row.classes:
            qualities[label].append(row.quality or 0)
    titles, position = folder.classes.titles, {name: index for index, name in enumerate(folder.samples)}
    data = {
        "classes": titles,
        "images": list(position),
        # Ids go as text, because JavaScript's numbers would round 64-bit ones.
        "rows": [(position[row.sample.name], row.classes, row.box and str(row.box.id), row.quality) for row in rows],
        "pictures": {index: picture for drawn in map_cores(draw, list(wanted)) for index, picture in drawn.items()},
    }
    classes = [(label, titles[label], len(values), np.mean(values)) for label, values in sorted(qualities.items())]
    title = folder.path.resolve().name
    write_page(
        path,
        "labels.html",
        title=title,
        manifest=_shareable(folder.manifest),
        instances=instances,
        classes=classes,
        data=data,
    )
