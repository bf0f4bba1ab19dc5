"""Writing a job's results to a label folder, so that the job can stop at any moment and go on.

Workers, on any rank, leave each image's result in `.parts/`. At the end, one process moves
those into the database, under the edits that people have made, and writes the views.
"""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from boxseg.io.coco_json import Row
from boxseg.io.files import atomic, file_digest, write_bytes
from boxseg.io.mask_files import class_image_bytes
from boxseg.store.database import Database, transaction
from boxseg.store.fingerprints import Fingerprint, inputs_fingerprint
from boxseg.store.layout import (
    DATABASE,
    FORMAT_VERSION,
    INSTANCES,
    PANOPTIC,
    Manifest,
    kind_of,
    overlay_path,
    read_manifest,
    semantic_path,
    view_path,
    write_manifest,
)
from boxseg.store.merging import Numbering, is_unchanged, merge_image
from boxseg.store.opening import open_for_writing
from boxseg.store.parts import Parts, Results
from boxseg.store.records import ImageRecord, View
from boxseg.store.replay import ImageState
from boxseg.store.results import Result, bare_part, encode_result, image_record
from boxseg.store.views import Views, set_aside, stamp_of
from boxseg.structures.digests import content_digest, digest
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.masks import compose
from boxseg.structures.records import ClassMap, Dataset, Problem, Sample, class_key, unused_id
from boxseg.structures.splits import same_split

log = logging.getLogger("boxseg")


@dataclass(frozen=True)
class Provenance:
    """How the masks are made. A folder holds the results of one provenance only."""

    method: str
    settings: dict[str, Any]
    seed: int
    weights: str | None
    boxes: dict[str, str] | None = None
    """Where the boxes come from, if the masks are for boxes. That may change from one job to the next."""


class _Earlier(NamedTuple):
    """What the folder had when the job began."""

    images: set[str]
    """The names of the images in the database."""
    results: dict[tuple[str, str], int | None]
    """Its `reusable_results`."""
    parts: dict[str, Row]
    """Those that stopped jobs left."""


class LabelWriter:
    """`begin`, then `store` for each image that `has` not been done, from any thread or process, then `finish`."""

    def __init__(self, path: Path, dataset: Dataset, provenance: Provenance, detecting: bool = False) -> None:
        """If `detecting`, boxes are found during the job, and stored with each image's result."""
        self.path, self.dataset, self.detecting = path, dataset, detecting
        self._recipe = json.loads(json.dumps({**asdict(provenance), "split": dataset.split}))
        self._boxes = self._recipe.pop("boxes")
        self._parts = Parts(path)

    def begin(self) -> None:
        """Refuse to mix results of different kinds, take in changed views, and mark the folder as incomplete."""
        if not (self.path / "manifest.json").exists():
            write_manifest(self.path, self._manifest(self.dataset.classes, complete=False))
        self._require_same_job(read_manifest(self.path))
        views = open_for_writing(self.path, mending=True)
        with transaction(views.database, write=True) as database:
            views.take_in(database)
            if not self._parts.path.exists():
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
        self._parts.gather_earlier()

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

    def _other_class_maps(self, samples: Sequence[Sample]) -> list[str]:
        """The names of the files in `semantic/` that belong to none of these images."""
        maps, names = os.fspath(self.path / "semantic"), {sample.name for sample in samples}
        files = (f"{folder}/{file}" for folder, _, found in os.walk(maps) for file in found if file.endswith(".png"))
        others = {file[len(maps) + 1 : -4].replace(os.sep, "/") for file in files} - names
        folded = set(map(class_key, names)) if others else set()  # a file system may fold names
        return [name for name in others if class_key(name) not in folded]

    def fingerprint(self, sample: Sample, extra: Sequence[Path] = ()) -> Fingerprint:
        """`extra` has the files that the result depends on beside the image."""
        try:
            files = [file_digest(path) for path in (sample.path, *extra)]
        except OSError as error:
            raise ImageError(f"{sample.path}: cannot read {error.filename}: {error.strerror}") from error
        return Fingerprint(inputs_fingerprint(files, sample, self.dataset.classes, self.detecting), files[0])

    @cached_property
    def _earlier(self) -> _Earlier:
        with transaction(self.path / DATABASE) as database:
            results = {(name, inputs): boxes for name, inputs, boxes in database.reusable_results()}
            return _Earlier(set(database.image_keys(with_absent=True)), results, self._parts.earlier())

    def has(self, sample: Sample, fingerprint: Fingerprint) -> bool:
        """Whether an earlier job has left a result for the image as it is now."""
        if part := self._earlier.parts.get(sample.name):
            if part["fingerprint"] == fingerprint.inputs:
                return True
            for file, (written, _) in part["views"].items() if sample.name not in self._earlier.images else ():
                self._make_way(view_path(self.path, file, sample.name), expected=written)
            self._parts.add(sample.name, None)
        boxes = self._earlier.results.get((sample.name, fingerprint.inputs), -1)
        if boxes == len(sample.boxes):  # its labels were away and are back, which `finish` has to know
            self._parts.add(sample.name, bare_part(fingerprint))
        return boxes in (None, len(sample.boxes))

    def _make_way(self, path: Path, expected: str | None = None) -> None:
        """Remove a file that the database knows nothing of. It may be a person's work, so a copy is kept."""
        if path.exists():
            if file_digest(path) != expected:
                log.warning("%s is not as this job would leave it; it is kept as %s", path, set_aside(self.path, path))
            path.unlink()

    def store(self, sample: Sample, fingerprint: Fingerprint, result: Result) -> None:
        part, pictures = encode_result(sample, fingerprint, result, self.detecting)
        if sample.name not in self._earlier.images:  # a known image may have edits, so its views wait for `finish`
            if "semantic" not in pictures:
                pictures["semantic"] = class_image_bytes(compose(sample, result.masks, self.dataset.classes))
            for file, content in pictures.items():
                path, written = view_path(self.path, file, sample.name), content_digest(content)
                self._make_way(path, expected=written)
                write_bytes(path, content)
                part["views"][file] = written, stamp_of(path)
        if result.overlay is not None:
            with atomic(overlay_path(self.path, sample.name)) as temporary:
                Image.fromarray(result.overlay).save(temporary, "JPEG", quality=88)
        self._parts.add(sample.name, part)

    def finish(self, failures: dict[str, Problem]) -> None:
        """Merge the results and write the views. `failures` has the names of the images that could not be done."""
        samples = [sample for sample in self.dataset.samples if sample.name not in failures]
        views = Views(self.path, self.path / DATABASE, read_manifest(self.path), mending=True)
        with transaction(views.database, write=True) as database:
            views.take_in(database)
            away = self._set_away(database, samples)
            inputs = digest(self._merge(database, samples, self._parts.results()))
            views.take_in(database)
        self._remove_other_pictures(samples, away)
        self._parts.clear()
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

    def _merge(self, database: Database, samples: Sequence[Sample], parts: Results) -> list[str]:
        """Returns the fingerprint of each image's inputs."""
        keys, fingerprints = database.image_keys(with_absent=True), []
        box_ids = (box.id for sample in self.dataset.samples for box in sample.boxes if box.id is not None)
        has_own_ids = self.dataset.has_ids and (self._boxes or {}).get("from") in ("input", "a run")
        numbering = Numbering(has_own_ids, is_first=not keys, unused=count(unused_id(chain(database.ids(), box_ids))))
        edited, positions = database.latest_edits(), database.positions()
        for position, sample in enumerate(samples):
            part, key = parts.get(sample.name), keys.get(sample.name)
            earlier = database.image(key, with_edits=key in edited) if key else None
            if not (image := image_record(self.dataset, sample, part, earlier, self.detecting)):
                raise BoxsegError(f"{self.path}: the result for {sample.name} is gone; run the command again")
            fingerprints.append(image.fingerprint)
            if earlier and not part and positions[key] == position and is_unchanged(image, earlier, numbering):
                continue
            key = merge_image(database, image, earlier, position, numbering)
            if earlier and (part or _look_of(image) != _look_of(earlier)):
                database.outdate_views(key)
            for file, (written, stamp) in part["views"].items() if part and not earlier else ():
                database.save_view(View(file, key, written, stamp, shows=0))
        database.renumber_duplicates(numbering.unused)
        return fingerprints

    def _remove_other_pictures(self, samples: Sequence[Sample], away: Sequence[str]) -> None:
        """Those of images that the job does not have."""
        for name in away:
            for path in (
                semantic_path(self.path, name),
                view_path(self.path, "panoptic", name),
                overlay_path(self.path, name),
            ):
                path.unlink(missing_ok=True)
        for name in self._other_class_maps(samples):
            written, _ = self._earlier.parts.get(name, {}).get("views", {}).get("semantic", (None, None))
            self._make_way(semantic_path(self.path, name), expected=written)

    def _report_outdated(self, database: Database, classes: ClassMap) -> None:
        edited = database.latest_edits()
        present = database.positions() if edited else {}
        states = (ImageState(database.image(key), classes) for key in edited if present[key] is not None)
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


def _look_of(image: ImageRecord) -> list[tuple[object, ...]]:
    """What the class map of an image with the same masks still depends on."""
    return [(r.class_name, r.corners, r.crowd) for r in image.objects if r.fingerprint == image.fingerprint]
