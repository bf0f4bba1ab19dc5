"""Writing the label folder so that a job can stop at any moment and resume.

Each image's result is stored on its own under `.parts/`, with a fingerprint of what it came from.
The JSON files are merged from those at the end.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

from boxseg.core.errors import BoxsegError, ImageError
from boxseg.core.files import atomic, digest, file_digest, read_json, write_json
from boxseg.core.label_folder import (
    FORMAT_VERSION,
    overlay_path,
    panoptic_path,
    part_path,
    read_manifest,
    semantic_path,
)
from boxseg.core.masks import BoxMask, ClassImage, read_class_image, write_class_image
from boxseg.core.partition import Partition, segment_ids, write_segments
from boxseg.core.records import Box, ClassMap, Dataset, Pixels, Problem, Sample, class_key, unused_id
from boxseg.core.run_lengths import encode

_MERGED = ("instances.json", "panoptic.json")


@dataclass(frozen=True)
class Provenance:
    """How the masks are made. A folder holds the results of one provenance only."""

    method: str
    settings: dict[str, Any]
    seed: int
    weights: str | None


@dataclass(frozen=True)
class Result:
    """What is made for one image."""

    semantic: ClassImage
    masks: Sequence[BoxMask] = ()
    """One for each of its objects."""
    partition: Partition | None = None
    overlay: Pixels | None = None
    """A picture of the partition."""


def coco_image(sample: Sample, file_name: str) -> dict[str, Any]:
    return {"id": sample.id, "file_name": file_name, "height": sample.shape[0], "width": sample.shape[1]}


def coco_categories(classes: ClassMap) -> list[dict[str, Any]]:
    return [{"id": id, "name": name} for id, name in zip(classes.ids, classes.names, strict=True)]


def write_coco(
    path: Path,
    images: Iterable[dict[str, Any]],
    annotations: Iterable[dict[str, Any]],
    categories: list[dict[str, Any]],
) -> None:
    """A COCO file, written row by row so that its size does not count against memory."""
    sections = {"images": images, "annotations": annotations, "categories": categories}
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write('{"info": {"description": "Masks made by boxseg"}, "licenses": []')
        for key, rows in sections.items():
            file.write(f',\n"{key}": [')
            file.writelines(("," if k else "") + "\n" + json.dumps(row) for k, row in enumerate(rows))
            file.write("\n]")
        file.write("}\n")


class LabelWriter:
    """`begin`, then `store` for each image that `has` not been done, from any thread, then `finish`."""

    def __init__(self, path: Path, dataset: Dataset, provenance: Provenance, detecting: bool = False) -> None:
        """If `detecting`, boxes are found during the job, and stored with each image's result."""
        self.path, self.dataset, self.detecting = path, dataset, detecting
        self._recipe = json.loads(json.dumps({**asdict(provenance), "split": dataset.split}))

    def begin(self) -> None:
        """Refuse to mix results of different kinds, and mark the folder as incomplete."""
        if (self.path / "manifest.json").exists():
            earlier = read_manifest(self.path)
            changed = [key for key, value in self._recipe.items() if earlier.get(key) != value]
            source = Path(earlier.get("source", ""))
            moved = not source.exists() and not self._stale_parts(self.dataset.samples)
            if source.resolve() != self.dataset.source.resolve() and not moved:
                changed.append("source")
            if changed:
                key, before, now = changed[0], earlier.get(changed[0]), self._recipe.get(changed[0])
                while isinstance(before, dict) and isinstance(now, dict):
                    inner = next(name for name in {**before, **now} if before.get(name, ...) != now.get(name, ...))
                    key, before, now = f"{key}.{inner}", before.get(inner), now.get(inner)
                raise BoxsegError(
                    f"{self.path}: was made with different {key} ({before}); "
                    "choose another --out, or delete it to start again"
                )
            for name, written in earlier.get("merged", {}).items():
                if name in _MERGED and (self.path / name).is_file():
                    self._keep_if_changed(self.path / name, written)
        self._write_manifest(complete=False)
        for name in _MERGED:  # other tools would take them for this job's result
            (self.path / name).unlink(missing_ok=True)

    def _keep_if_changed(self, path: Path, written: str) -> None:
        """A file that is not as it was written may hold a person's corrections, so it is set aside."""
        if (found := file_digest(path)) != written:
            name = path.relative_to(self.path / "semantic" if path.suffix == ".png" else self.path)
            aside = self.path / "edited" / name.with_stem(f"{name.stem}-{found[:8]}")
            aside.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, aside)
            logging.getLogger("boxseg").warning("%s is not as this job would leave it; it is kept as %s", path, aside)

    def fingerprint(self, sample: Sample, extra: Sequence[Path] = ()) -> str:
        """Of everything that the image's result depends on, `extra` files included."""
        try:
            files = [file_digest(path) for path in (sample.path, *extra)]
        except OSError as error:
            raise ImageError(f"{sample.path}: cannot read {error.filename}: {error.strerror}") from error
        boxes = [(box.corners, box.label, box.crowd) for box in sample.boxes]
        detected = [(box.score, box.mask) for box in sample.boxes if box.score is not None or box.mask]
        more = [self.dataset.classes.names] if self.detecting else [detected] if detected else []
        return digest(files, boxes, sample.upright, self.dataset.classes.ignore_index, *more)

    def has(self, sample: Sample, fingerprint: str) -> bool:
        """A class map that a person has corrected counts as done."""
        try:
            part, png = read_json(self._part(sample.name)), semantic_path(self.path, sample.name)
            if part["png"] != file_digest(png):
                read_class_image(png, sample.shape, self.dataset.classes)
            if "segments" in part and part["panoptic"] != file_digest(panoptic_path(self.path, sample.name)):
                return False
            return bool(part["fingerprint"] == fingerprint)
        except (BoxsegError, KeyError, OSError, TypeError):
            return False

    def _discard(self, part: Path) -> None:
        """Remove an image's result. A class map that is not as it was written is set aside."""
        with suppress(BoxsegError, FileNotFoundError, KeyError, TypeError):
            stored = read_json(part)
            png = semantic_path(self.path, stored["name"])
            if png.resolve().is_relative_to(self.path.resolve()):
                self._keep_if_changed(png, stored["png"])
                for path in (semantic_path, panoptic_path, overlay_path)[: 3 if "segments" in stored else 1]:
                    path(self.path, stored["name"]).unlink(missing_ok=True)
        part.unlink(missing_ok=True)

    def store(self, sample: Sample, fingerprint: str, result: Result) -> None:
        self._discard(self._part(sample.name))
        png = semantic_path(self.path, sample.name)
        if png.exists():  # with no record of it, so it may be a person's work
            write_class_image(fresh := png.with_name(f".{digest(sample.name)}.partial"), result.semantic)
            self._keep_if_changed(png, file_digest(fresh))
            fresh.unlink()
        write_class_image(png, result.semantic)
        rows = []
        for mask in result.masks:
            row: dict[str, Any] = {
                "area": int(mask.foreground.sum()),
                "segmentation": encode(mask.foreground, mask.window, sample.shape),
                "quality": None if mask.quality is None else round(mask.quality, 4),
            }
            for key, extra in (("ignore_mask", mask.unsure), ("whole_mask", mask.guess)):
                if extra is not None:
                    row[key] = encode(extra, mask.window, sample.shape)
            rows.append(row)
        part: dict[str, Any] = {"name": sample.name, "fingerprint": fingerprint, "png": file_digest(png), "masks": rows}
        part["image"] = file_digest(sample.path)
        if partition := result.partition:
            ids = segment_ids(len(partition.detections))
            write_segments(path := panoptic_path(self.path, sample.name), ids[partition.segments])
            columns = ids.tolist(), partition.detections.tolist(), partition.areas, partition.windows
            part |= {"panoptic": file_digest(path), "segments": list(zip(*columns, strict=True))}
        if result.overlay is not None:
            with atomic(overlay_path(self.path, sample.name)) as temporary:
                Image.fromarray(result.overlay).save(temporary, "JPEG", quality=88)
        if self.detecting:
            part["boxes"] = [(box.corners, box.label, box.score) for box in sample.boxes]
        write_json(self._part(sample.name), part)

    def finish(self, failures: dict[str, Problem]) -> None:
        """Merge the results. `failures` has the names of the images that could not be done."""
        samples = [sample for sample in self.dataset.samples if sample.name not in failures]
        for part in (stale := self._stale_parts(samples)):
            self._discard(part)
        if stale:
            logging.getLogger("boxseg").warning(
                "%d masks were of images that the job no longer has; they are removed", len(stale)
            )
        own = {
            class_key(str(semantic_path(self.path, sample.name))) for sample in samples
        }  # a file system may fold names
        for png in [png for png in self.path.glob("semantic/**/*.png") if class_key(str(png)) not in own]:
            self._keep_if_changed(png, "")
            png.unlink()
        fingerprints: list[str] = []
        ids = count(1)
        annotations = (row for sample in samples for row in self._annotations(sample, fingerprints, ids))
        write_coco(
            self.path / "instances.json", map(self._image, samples), annotations, coco_categories(self.dataset.classes)
        )
        if self._recipe["method"] == "panoptic":
            self._write_panoptic(samples)
        problems = [*self.dataset.problems, *failures.values()]
        self._write_manifest(
            complete=True,
            inputs=digest(fingerprints),
            merged={name: file_digest(self.path / name) for name in _MERGED if (self.path / name).exists()},
            images=len(samples),
            skipped=[asdict(problem) for problem in problems if problem.severity != "note"],
            unannotated=[sample.name for sample in samples if not sample.annotated],
        )

    def _image(self, sample: Sample) -> dict[str, Any]:
        file_name = Path(os.path.relpath(sample.path, self.dataset.image_root)).as_posix()
        flags = {key: False for key in ("upright", "annotated") if not getattr(sample, key)}
        return {**coco_image(sample, file_name), "name": sample.name, **flags} | (
            {"split": sample.split} if sample.split else {}
        )

    @staticmethod
    def _boxes(sample: Sample, part: dict[str, Any], ids: Iterator[int]) -> Sequence[Box]:
        """Those that were detected during the job are numbered by `ids`."""
        return [
            Box(tuple(c), label, next(ids), score=score) for c, label, score in part.get("boxes", [])
        ] or sample.boxes

    def _write_panoptic(self, samples: Sequence[Sample]) -> None:
        classes, ids = self.dataset.classes, count(1)
        unknown = unused_id([*classes.ids, *self.dataset.other_ids])
        name = "__unknown__" if classes.index("unknown") > 0 else "unknown"

        def annotation(sample: Sample) -> dict[str, Any]:
            part = read_json(self._part(sample.name))
            boxes, segments = self._boxes(sample, part, ids), []
            for id, detection, area, (x0, y0, x1, y1) in part["segments"]:
                row = {"id": id, "category_id": unknown, "iscrowd": 0, "area": area, "bbox": [x0, y0, x1 - x0, y1 - y0]}
                if detection >= 0:
                    box = boxes[detection]
                    row |= {"category_id": classes.ids[box.label - 1], "annotation_id": box.id}
                    row |= {} if box.score is None else {"score": box.score}
                segments.append(row)
            return {"image_id": sample.id, "file_name": f"{sample.name}.png", "segments_info": segments}

        categories = [row | {"isthing": 1} for row in (*coco_categories(classes), {"id": unknown, "name": name})]
        write_coco(self.path / "panoptic.json", map(self._image, samples), map(annotation, samples), categories)

    def _annotations(self, sample: Sample, fingerprints: list[str], ids: Iterator[int]) -> Iterator[dict[str, Any]]:
        part = read_json(self._part(sample.name))
        fingerprints.append(part["fingerprint"])
        masks = iter(part["masks"])
        for box in self._boxes(sample, part, ids):
            row: dict[str, Any] = {
                "id": box.id,
                "image_id": sample.id,
                "category_id": self.dataset.classes.ids[box.label - 1],
                "bbox": box.xywh,
                "iscrowd": int(box.crowd),
            }
            if box.crowd:
                x0, y0, x1, y1 = box.corners
                row |= {"area": box.area, "segmentation": box.truth or [[x0, y0, x1, y0, x1, y1, x0, y1]]}
            else:
                row |= next(masks)
                if "segments" in part and not row["area"]:
                    row["rejected"] = True
            if box.score is not None:
                row["score"] = box.score
            if box.difficult:
                row["difficult"] = 1
            yield row

    def _part(self, name: str) -> Path:
        return part_path(self.path, name)

    def _stale_parts(self, samples: Iterable[Sample]) -> set[Path]:
        return set(self.path.glob(".parts/*.json")) - {self._part(sample.name) for sample in samples}

    def _write_manifest(self, **state: Any) -> None:
        dataset = self.dataset
        manifest = {
            "format_version": FORMAT_VERSION,
            "source": str(dataset.source),
            "image_root": str(dataset.image_root),
            "classes": dataset.classes.names,
            "class_ids": dataset.classes.ids,
            "ignore_index": dataset.classes.ignore_index,
            **self._recipe,
            **state,
        }
        write_json(self.path / "manifest.json", manifest, indent=1)
