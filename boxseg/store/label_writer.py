"""Writing the label folder so that a job can stop at any moment and resume.

Each image's result is stored on its own under `.parts/`, with a fingerprint of what it came from.
The JSON files are merged from those at the end.
"""

import json
import logging
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from boxseg.io.files import atomic, file_digest, read_json, relative_name, write_bytes, write_json
from boxseg.io.mask_files import class_image_bytes, read_class_image, write_segments
from boxseg.io.run_lengths import encode
from boxseg.store.label_folder import (
    FORMAT_VERSION,
    overlay_path,
    panoptic_path,
    part_path,
    read_manifest,
    semantic_path,
)
from boxseg.store.label_index import write_instances, write_panoptic
from boxseg.store.shelf import is_shelved, shelve, unshelve
from boxseg.structures.digests import content_digest, digest
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.partition import Partition, segment_ids
from boxseg.structures.records import ClassMap, Dataset, Pixels, Problem, Sample, class_key
from boxseg.structures.splits import same_split

_MERGED = ("instances.json", "panoptic.json")


@dataclass(frozen=True)
class Provenance:
    """How the masks are made. A folder holds the results of one provenance only."""

    method: str
    settings: dict[str, Any]
    seed: int
    weights: str | None
    boxes: dict[str, str] | None = None
    """Where the boxes come from, if the masks are for boxes. That may change from one job to the next."""


@dataclass(frozen=True)
class Result:
    """What is made for one image."""

    semantic: ClassImage
    masks: Sequence[BoxMask] = ()
    """One for each of its objects."""
    partition: Partition | None = None
    overlay: Pixels | None = None
    """A picture of the partition."""


class Fingerprint(NamedTuple):
    inputs: str
    """Of everything that an image's result depends on."""
    image: str


def _inputs(files: list[str], sample: Sample, classes: ClassMap, detecting: bool = False) -> str:
    """`files` has the fingerprints of the image and of the other files that its result depends on."""
    boxes = [(box.corners, box.label, box.crowd) for box in sample.boxes]
    detected = [(box.score, box.mask) for box in sample.boxes if box.score is not None or box.mask]
    more: list[Any] = [classes.names] if detecting else [detected] if detected else []
    return digest(files, boxes, sample.upright, classes.ignore_index, *more, *filter(None, [sample.rendering.record()]))


def made_from(folder: Path, sample: Sample, classes: ClassMap) -> bool:
    """Whether the folder's result for an image was made from exactly these boxes."""
    try:
        part = read_json(part_path(folder, sample.name))
        return bool(part["fingerprint"] == _inputs([part["image"]], sample, classes))
    except (BoxsegError, KeyError, TypeError):
        return False


class LabelWriter:
    """`begin`, then `store` for each image that `has` not been done, from any thread, then `finish`."""

    def __init__(self, path: Path, dataset: Dataset, provenance: Provenance, detecting: bool = False) -> None:
        """If `detecting`, boxes are found during the job, and stored with each image's result."""
        self.path, self.dataset, self.detecting = path, dataset, detecting
        self._recipe = json.loads(json.dumps({**asdict(provenance), "split": dataset.split}))
        self._boxes = self._recipe.pop("boxes")
        self._fresh = False

    def begin(self) -> None:
        """Refuse to mix results of different kinds, and mark the folder as incomplete."""
        if (self.path / "manifest.json").exists():
            earlier = read_manifest(self.path)
            if same_split(earlier.get("split"), self.dataset.split):
                earlier["split"] = self.dataset.split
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
                    + "if that was by --model, pass it again; otherwise " * (key == "weights")
                    + "choose another --out, or delete it to start again"
                )
            for name, written in earlier.get("merged", {}).items():
                if name in _MERGED and (self.path / name).is_file():
                    self._keep_if_changed(self.path / name, written)
        self._write_manifest(complete=False)
        self._fresh = not (self.path / ".parts").exists()
        for name in _MERGED:  # other tools would take them for this job's result
            (self.path / name).unlink(missing_ok=True)

    def _keep_if_changed(self, path: Path, written: str) -> bool:
        """A file that is not as it was written may hold a person's corrections, so a copy is set aside."""
        if (found := file_digest(path)) != written:
            name = path.relative_to(self.path / "semantic" if path.suffix == ".png" else self.path)
            aside = self.path / "edited" / name.with_stem(f"{name.stem}-{found[:8]}")
            aside.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, aside)
            logging.getLogger("boxseg").warning("%s is not as this job would leave it; it is kept as %s", path, aside)
        return found != written

    def fingerprint(self, sample: Sample, extra: Sequence[Path] = ()) -> Fingerprint:
        """`extra` has the files that the result depends on beside the image."""
        try:
            files = [file_digest(path) for path in (sample.path, *extra)]
        except OSError as error:
            raise ImageError(f"{sample.path}: cannot read {error.filename}: {error.strerror}") from error
        return Fingerprint(_inputs(files, sample, self.dataset.classes, self.detecting), files[0])

    def has(self, sample: Sample, fingerprint: Fingerprint) -> bool:
        """A class map that a person has corrected counts as done."""
        if self._fresh:
            return False
        if is_shelved(self.path, sample.name, fingerprint.inputs):
            self._discard(self._part(sample.name))
            unshelve(self.path, sample.name, fingerprint.inputs)
        try:
            part, png = read_json(self._part(sample.name)), semantic_path(self.path, sample.name)
            if part["png"] != file_digest(png):
                read_class_image(png, sample.shape, self.dataset.classes)
            if "segments" in part and part["panoptic"] != file_digest(panoptic_path(self.path, sample.name)):
                return False
            return bool(part["fingerprint"] == fingerprint.inputs)
        except (BoxsegError, KeyError, OSError, TypeError):
            return False

    def _discard(self, part: Path, is_away: bool = False) -> None:
        """Take an image's result out. If the image or its labels are only away, or it was corrected, it is shelved."""
        with suppress(BoxsegError, FileNotFoundError, KeyError, TypeError):
            stored = read_json(part)
            png = semantic_path(self.path, stored["name"])
            if png.resolve().is_relative_to(self.path.resolve()):
                if self._keep_if_changed(png, stored["png"]) or is_away:
                    shelve(self.path, stored["name"], stored["fingerprint"])
                for path in (semantic_path, panoptic_path, overlay_path)[: 3 if "segments" in stored else 1]:
                    path(self.path, stored["name"]).unlink(missing_ok=True)
        part.unlink(missing_ok=True)

    def store(self, sample: Sample, fingerprint: Fingerprint, result: Result) -> None:
        record, png = self._part(sample.name), semantic_path(self.path, sample.name)
        content = class_image_bytes(result.semantic)
        if not self._fresh:
            self._discard(record, is_away=not sample.boxes)
        if png.exists():  # with no record of it, so it may be a person's work
            self._keep_if_changed(png, content_digest(content))
        write_bytes(png, content)
        rows = []
        for mask in result.masks:
            row: dict[str, Any] = {
                "area": int(np.count_nonzero(mask.foreground)),
                "segmentation": encode(mask.foreground, mask.window, sample.shape),
                "quality": None if mask.quality is None else round(mask.quality, 4),
            }
            for key, extra in (("ignore_mask", mask.unsure), ("whole_mask", mask.guess)):
                if extra is not None:
                    row[key] = encode(extra, mask.window, sample.shape)
            rows.append(row)
        part: dict[str, Any] = {
            "name": sample.name,
            "fingerprint": fingerprint.inputs,
            "png": content_digest(content),
            "masks": rows,
            "image": fingerprint.image,
        }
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
        write_json(record, part)

    def finish(self, failures: dict[str, Problem]) -> None:
        """Merge the results. `failures` has the names of the images that could not be done."""
        samples = [sample for sample in self.dataset.samples if sample.name not in failures]
        for part in (stale := set() if self._fresh else self._stale_parts(samples)):
            self._discard(part, is_away=True)
        if stale:
            logging.getLogger("boxseg").warning(
                "%d images are no longer in the job; their masks are kept until they come back", len(stale)
            )
        names = {class_key(sample.name) for sample in samples}  # a file system may fold names
        maps = self.path / "semantic"
        for png in [png for png in maps.rglob("*.png") if class_key(relative_name(png, maps)[:-4]) not in names]:
            self._keep_if_changed(png, "")
            png.unlink()
        done = replace(self.dataset, samples=tuple(samples))
        inputs = write_instances(self.path, done)
        if self._recipe["method"] == "panoptic":
            write_panoptic(self.path, done)
        problems = [*self.dataset.problems, *failures.values()]
        self._write_manifest(
            complete=True,
            inputs=inputs,
            merged={name: file_digest(self.path / name) for name in _MERGED if (self.path / name).exists()},
            images=len(samples),
            skipped=[asdict(problem) for problem in problems if problem.severity != "note"],
            unannotated=[sample.name for sample in samples if not sample.annotated],
        )

    def _part(self, name: str) -> Path:
        return part_path(self.path, name)

    def _stale_parts(self, samples: Iterable[Sample]) -> set[Path]:
        return set(self.path.glob(".parts/*.json")) - {self._part(sample.name) for sample in samples}

    def _write_manifest(self, **state: Any) -> None:
        dataset = self.dataset
        how = {
            "boxes": self._boxes,
            "format": dataset.reading.format,
            "columns": dataset.reading.columns,
            "images_given": dataset.images_given,
            "rendering": dataset.rendering.record(),
        }
        manifest = {
            "format_version": FORMAT_VERSION,
            "source": str(dataset.source),
            "image_root": str(dataset.image_root),
            "classes": dataset.classes.names,
            "class_ids": dataset.classes.ids,
            "ignore_index": dataset.classes.ignore_index,
            **self._recipe,
            **{key: value for key, value in how.items() if value},
            **state,
        }
        write_json(self.path / "manifest.json", manifest, indent=1)
