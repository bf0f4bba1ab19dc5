"""Writing a job's results to a label folder, so that the job can stop at any moment and go on.

Workers, on any rank, leave each image's result in a file of its own under `.parts/`. At the end, one process moves
those into the database, under the edits that people have made, and writes the views.
"""

import json
import logging
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

from PIL import Image

from boxseg.io.coco_json import Row
from boxseg.io.files import atomic, file_digest, relative_name, write_bytes, write_json
from boxseg.io.mask_files import class_image_bytes, segments_bytes
from boxseg.store.database import Database, transaction
from boxseg.store.fingerprints import Fingerprint, inputs_fingerprint
from boxseg.store.layout import (
    DATABASE,
    FORMAT_VERSION,
    INSTANCES,
    PANOPTIC,
    PARTS,
    Manifest,
    kind_of,
    overlay_path,
    panoptic_path,
    part_path,
    read_manifest,
    semantic_path,
    write_manifest,
)
from boxseg.store.merging import Numbering, merge_image
from boxseg.store.migration import is_composed
from boxseg.store.objects import encode_mask
from boxseg.store.opening import open_for_writing
from boxseg.store.records import ImageRecord, ObjectRecord, Segment, View
from boxseg.store.replay import ImageState
from boxseg.store.views import Views, set_aside, stamp_of
from boxseg.structures.digests import content_digest, digest
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.masks import BoxMask, ClassImage, compose
from boxseg.structures.partition import Partition, segment_ids
from boxseg.structures.records import Box, ClassMap, Dataset, Pixels, Problem, Sample, StoredMask, class_key, unused_id
from boxseg.structures.splits import same_split

log = logging.getLogger("boxseg")
_PICTURES = {"png": semantic_path, "panoptic": panoptic_path}
"""The keys under which a part has the digests of the views that its worker wrote."""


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

    semantic: ClassImage | None = None
    """The class map, if it is more than the `masks` painted over each other."""
    masks: Sequence[BoxMask] = ()
    """One for each of its objects."""
    partition: Partition | None = None
    overlay: Pixels | None = None
    """A picture of the partition."""


class LabelWriter:
    """`begin`, then `store` for each image that `has` not been done, from any thread or process, then `finish`."""

    def __init__(self, path: Path, dataset: Dataset, provenance: Provenance, detecting: bool = False) -> None:
        """If `detecting`, boxes are found during the job, and stored with each image's result."""
        self.path, self.dataset, self.detecting = path, dataset, detecting
        self._recipe = json.loads(json.dumps({**asdict(provenance), "split": dataset.split}))
        self._boxes = self._recipe.pop("boxes")

    def begin(self) -> None:
        """Refuse to mix results of different kinds, take in changed views, and mark the folder as incomplete."""
        if not (self.path / "manifest.json").exists():
            write_manifest(self.path, self._manifest(self.dataset.classes, complete=False))
        self._require_same_job(read_manifest(self.path))
        views = open_for_writing(self.path, mending=True)
        with transaction(views.database, write=True) as database:
            views.take_in(database)
            if not (self.path / PARTS).exists():
                database.forget_fingerprints()
            classes = self._classes(database)
            same_indices = (
                classes.dtype == views.classes.dtype
                and classes.names[: len(views.classes.names)] == views.classes.names
            )
            renumbered = [] if same_indices else list(database.image_keys())
        # Other tools would take these for this job's result. All that they said is in the database by now.
        write_manifest(self.path, views.manifest | {"complete": False})
        for path in (self.path / INSTANCES, self.path / PANOPTIC, *(semantic_path(self.path, n) for n in renumbered)):
            path.unlink(missing_ok=True)
        write_manifest(self.path, self._manifest(classes, complete=False))
        (self.path / PARTS).mkdir(exist_ok=True)

    def _classes(self, database: Database) -> ClassMap:
        """The data set's, then those that it has lost but edits still name."""
        named = (edit.changes.get("class_name") for _, edit in database.standing_edits())
        own = self.dataset.classes
        lacking = tuple(dict.fromkeys(name for name in named if name and name not in own.labels))
        first_id = unused_id([*own.ids, *self.dataset.other_ids])
        return ClassMap(own.names + lacking, (*own.ids, *range(first_id, first_id + len(lacking))))

    def _require_same_job(self, earlier: Manifest) -> None:
        if same_split(earlier.get("split"), self.dataset.split):
            earlier["split"] = self.dataset.split
        changed = [key for key, value in self._recipe.items() if earlier.get(key) != value]
        source = Path(earlier.get("source", ""))
        if source.resolve() != self.dataset.source.resolve() and (source.exists() or self._has_other_images()):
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

    def _has_other_images(self) -> bool:
        """Whether the folder has a class map of an image that the data set lacks; if not, the data may have moved."""
        return bool(self._other_class_maps(self.dataset.samples))

    def _other_class_maps(self, samples: Sequence[Sample]) -> list[Path]:
        names, maps = (
            {class_key(sample.name) for sample in samples},
            self.path / "semantic",
        )  # a file system may fold names
        return [png for png in maps.rglob("*.png") if class_key(relative_name(png, maps)[:-4]) not in names]

    def fingerprint(self, sample: Sample, extra: Sequence[Path] = ()) -> Fingerprint:
        """`extra` has the files that the result depends on beside the image."""
        try:
            files = [file_digest(path) for path in (sample.path, *extra)]
        except OSError as error:
            raise ImageError(f"{sample.path}: cannot read {error.filename}: {error.strerror}") from error
        return Fingerprint(inputs_fingerprint(files, sample, self.dataset.classes, self.detecting), files[0])

    @cached_property
    def _stored(self) -> tuple[set[str], dict[tuple[str, str], int | None]]:
        """The names of the database's images, and its `reusable_results`."""
        with transaction(self.path / DATABASE) as database:
            results = {(name, inputs): boxes for name, inputs, boxes in database.reusable_results()}
            return set(database.image_keys(with_absent=True)), results

    def has(self, sample: Sample, fingerprint: Fingerprint) -> bool:
        """Whether this job, or an earlier one, has a result for the image as it is now."""
        if part := self._read_part(sample.name):
            is_whole = "version" in part or is_composed(self._recipe)
            if is_whole and part.get("fingerprint") == fingerprint.inputs:
                return True
            self._discard(sample.name, part)
        boxes = self._stored[1].get((sample.name, fingerprint.inputs), -1)
        if boxes == len(sample.boxes):  # its labels were away and are back, which `finish` has to know
            part = {"version": FORMAT_VERSION, "fingerprint": fingerprint.inputs, "image": fingerprint.image}
            write_json(part_path(self.path, sample.name), part)
        return boxes in (None, len(sample.boxes))

    def _read_part(self, name: str) -> Row | None:
        with suppress(OSError, ValueError):
            return dict(json.loads(part_path(self.path, name).read_bytes()))
        return None

    def _discard(self, name: str, part: Row) -> None:
        """A result that a stopped job left, with the views that its worker wrote."""
        for key, place in _PICTURES.items():
            if key in part and name not in self._stored[0]:
                self._make_way(place(self.path, name), expected=part[key])
        part_path(self.path, name).unlink()

    def _make_way(self, path: Path, expected: str | None = None) -> None:
        """Remove a file that the database knows nothing of. It may be a person's work, so a copy is kept."""
        if path.exists():
            if file_digest(path) != expected:
                log.warning("%s is not as this job would leave it; it is kept as %s", path, set_aside(self.path, path))
            path.unlink()

    def store(self, sample: Sample, fingerprint: Fingerprint, result: Result) -> None:
        part: Row = {"version": FORMAT_VERSION, "fingerprint": fingerprint.inputs, "image": fingerprint.image}
        part["masks"] = [encode_mask(mask, sample.shape)._asdict() for mask in result.masks]
        pictures = {}
        if result.semantic is not None:
            pictures["png"] = class_image_bytes(result.semantic)
            part["class_map"] = b64encode(pictures["png"]).decode()
        if partition := result.partition:
            ids = segment_ids(len(partition.detections))
            pictures["panoptic"] = segments_bytes(ids[partition.segments])
            part["partition"] = b64encode(pictures["panoptic"]).decode()
            columns = ids.tolist(), partition.detections.tolist(), partition.areas, partition.windows
            part["segments"] = list(zip(*columns, strict=True))
        if self.detecting:
            part["boxes"] = [(box.corners, box.label, box.score) for box in sample.boxes]
        if sample.name not in self._stored[0]:  # a known image may have edits, so its views wait for `finish`
            if "png" not in pictures:
                pictures["png"] = class_image_bytes(compose(sample, result.masks, self.dataset.classes))
            for key, content in pictures.items():
                path, part[key] = _PICTURES[key](self.path, sample.name), content_digest(content)
                self._make_way(path, expected=part[key])
                write_bytes(path, content)
                part[f"{key} stamp"] = stamp_of(path)
        if result.overlay is not None:
            with atomic(overlay_path(self.path, sample.name)) as temporary:
                Image.fromarray(result.overlay).save(temporary, "JPEG", quality=88)
        write_json(part_path(self.path, sample.name), part)

    def finish(self, failures: dict[str, Problem]) -> None:
        """Merge the results and write the views. `failures` has the names of the images that could not be done."""
        samples = [sample for sample in self.dataset.samples if sample.name not in failures]
        views = Views(self.path, self.path / DATABASE, read_manifest(self.path), mending=True)
        with transaction(views.database, write=True) as database:
            views.take_in(database)
            away = self._set_away(database, samples)
            inputs = digest(self._merge(database, samples))
            views.take_in(database)
        self._tidy(samples, away)
        problems = [*self.dataset.problems, *failures.values()]
        with transaction(views.database, write=True) as database:
            manifest = views.manifest | {
                "complete": True,
                "inputs": inputs,
                "merged": views.write(database),
                "images": len(samples),
                "skipped": [asdict(problem) for problem in problems if problem.severity != "note"],
                "unannotated": [sample.name for sample in samples if not sample.annotated],
            }
            self._report_outdated(database, views.classes)
        write_manifest(self.path, manifest)

    def _set_away(self, database: Database, samples: Sequence[Sample]) -> list[str]:
        names = {sample.name for sample in samples}
        away = {name: key for name, key in database.image_keys().items() if name not in names}
        for key in away.values():
            database.set_away(key)
        if away:
            log.warning("%d images are no longer in the job; their masks are kept until they come back", len(away))
        return list(away)

    def _merge(self, database: Database, samples: Sequence[Sample]) -> list[str]:
        """Returns the fingerprint of each image's inputs."""
        keys, fingerprints = database.image_keys(with_absent=True), []
        box_ids = (box.id for sample in self.dataset.samples for box in sample.boxes if box.id is not None)
        has_own_ids = self.dataset.has_ids and (self._boxes or {}).get("from") in ("input", "a run")
        numbering = Numbering(has_own_ids, is_first=not keys, unused=count(unused_id(chain(database.ids(), box_ids))))
        for position, sample in enumerate(samples):
            part = self._read_part(sample.name)
            earlier = database.image(keys[sample.name]) if sample.name in keys else None
            image = self._image_record(sample, part, earlier)
            merge_image(database, image, earlier, position, numbering)
            fingerprints.append(image.fingerprint)
            assert image.key
            if earlier and (part or _look_of(image) != _look_of(earlier)):
                database.outdate_views(image.key)
            for key, file in (("png", "semantic"), ("panoptic", "panoptic")):
                if part and key in part and not earlier:
                    database.save_view(View(file, image.key, part[key], part.get(f"{key} stamp", ""), shows=0))
        database.renumber_duplicates(numbering.unused)
        return fingerprints

    def _image_record(self, sample: Sample, part: Row | None, earlier: ImageRecord | None) -> ImageRecord:
        """The image as the data set has it now, with the masks of its part, or else those that it had."""
        image = ImageRecord(
            name=sample.name,
            file_name=relative_name(sample.path, self.dataset.image_root),
            id=sample.id,
            shape=sample.shape,
            fingerprint="",
            image_digest=None,
            upright=sample.upright,
            annotated=sample.annotated,
            split=sample.split,
        )
        boxes: Sequence[Box] = sample.boxes
        if part and "masks" in part:
            image.fingerprint, image.image_digest = part["fingerprint"], part.get("image")
            image.class_map, image.partition = (
                b64decode(part[k]) if k in part else None for k in ("class_map", "partition")
            )
            image.segments = [Segment(*segment) for segment in part["segments"]] if "segments" in part else None
            masks = [StoredMask(**mask) for mask in part["masks"]]
            boxes = [
                Box(tuple(corners), label, score=score) for corners, label, score in part.get("boxes", ())
            ] or boxes
        elif earlier:
            image.fingerprint, image.image_digest = (
                (part["fingerprint"], part["image"]) if part else (earlier.fingerprint, earlier.image_digest)
            )
            image.class_map, image.partition, image.segments = earlier.class_map, earlier.partition, earlier.segments
            made = [record for record in earlier.objects if record.fingerprint == image.fingerprint]
            if self.detecting:
                image.objects = [replace(record, key=None) for record in made]
                return image
            masks = [record.mask for record in made if not record.crowd]
        else:
            raise BoxsegError(f"{self.path}: the result for {sample.name} is gone; run the command again")
        in_order = iter(masks)
        image.objects = [
            ObjectRecord(
                class_name=self.dataset.classes.titles[box.label],
                corners=box.corners,
                mask=_crowd_mask(box) if box.crowd else next(in_order),
                bbox=box.bbox,
                crowd=box.crowd,
                difficult=box.difficult,
                score=box.score,
                state=box.state,
                id=box.id,
                position=position,
                fingerprint=image.fingerprint,
            )
            for position, box in enumerate(boxes)
        ]
        return image

    def _tidy(self, samples: Sequence[Sample], away: Sequence[str]) -> None:
        """Remove the parts, and the pictures of images that the job does not have."""
        for name in away:
            for place in (semantic_path, panoptic_path, overlay_path):
                place(self.path, name).unlink(missing_ok=True)
        for png in self._other_class_maps(samples):
            part = self._read_part(relative_name(png, self.path / "semantic")[:-4]) or {}
            self._make_way(png, expected=part.get("png"))
        for part_file in (self.path / PARTS).glob("*.json"):
            part_file.unlink()

    def _report_outdated(self, database: Database, classes: ClassMap) -> None:
        present = set(database.image_keys().values())
        states = (ImageState(database.image(key), classes) for key in database.latest_edits() if key in present)
        if outdated := [record.id for state in states for record in state.objects if state.is_outdated(record)]:
            log.warning(
                "%d edited objects, such as annotation %s, have another box or image now; "
                "their edits are kept, and marked `outdated` for another look",
                len(outdated),
                outdated[0],
            )

    def _manifest(self, classes: ClassMap, complete: bool) -> Manifest:
        dataset, kind = self.dataset, kind_of(self._recipe["method"], self._recipe["settings"])
        optional = {
            "boxes": self._boxes,
            "format": dataset.reading.format,
            "columns": dataset.reading.columns,
            "images_given": dataset.images_given,
            "rendering": dataset.rendering.record(),
            "unknown_id": kind == "partitions" and unused_id([*classes.ids, *dataset.other_ids]),
        }
        return {
            "format_version": FORMAT_VERSION,
            "kind": kind,
            "source": str(dataset.source),
            "image_root": str(dataset.image_root),
            "classes": classes.names,
            "class_ids": classes.ids,
            "ignore_index": classes.ignore_index,
            **self._recipe,
            **{key: value for key, value in optional.items() if value},
            "complete": complete,
        }


def _crowd_mask(box: Box) -> StoredMask:
    """A crowd gets no mask of ours. It keeps its own, or else fills its box."""
    x0, y0, x1, y1 = box.corners
    own = box.truth if isinstance(box.truth, list | dict) else None
    return box.stored or StoredMask(own or [[x0, y0, x1, y0, x1, y1, x0, y1]], area=box.area)


def _look_of(image: ImageRecord) -> list[tuple[object, ...]]:
    """What the class map of an image with the same masks still depends on."""
    return [(r.class_name, r.corners, r.crowd) for r in image.objects if r.fingerprint == image.fingerprint]
