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
from boxseg.store.merging import Merge
from boxseg.store.opening import open_for_writing
from boxseg.store.parts import Parts
from boxseg.store.replay import ImageState
from boxseg.store.results import Result, bare_part, encode_result
from boxseg.store.views import Views, set_aside, stamp_of
from boxseg.structures.digests import content_digest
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
    fingerprints: set[tuple[str, str]]
    kept_results: set[tuple[str, str, int]]
    parts: dict[str, Row]
    """Those that stopped jobs left."""


def _move(source: Path, target: Path) -> None:
    if source.exists():
        source.replace(target)


def done_images(folder: Path, samples: Sequence[Sample]) -> set[str]:
    """The names of those `samples` that earlier jobs have done in the folder."""
    done = {sample.name for sample in samples if semantic_path(folder, sample.name).exists()}
    if (folder / DATABASE).exists():
        with transaction(folder / DATABASE) as database:
            done |= database.image_keys(with_absent=True).keys()
    return done


class LabelWriter:
    """`begin`, then `store` for each image that it cannot `reuse`, from any thread or process, then `finish`."""

    def __init__(self, path: Path, dataset: Dataset, provenance: Provenance, detecting: bool = False) -> None:
        """If `detecting`, boxes are found during the job, and stored with each image's result."""
        self.path, self.dataset, self.detecting = path, dataset, detecting
        self._recipe = json.loads(json.dumps({**asdict(provenance), "split": dataset.split}))
        self._boxes = self._recipe.pop("boxes")
        self._parts = Parts(path)

    def begin(self) -> None:
        """Refuse to mix results of different kinds, take in changed views, and mark the folder as incomplete."""
        if not (self.path / "manifest.json").exists():
            write_manifest(self.path, self._manifest(self.dataset.classes))
        self._require_same_job(read_manifest(self.path))
        views = open_for_writing(self.path, mending=True)
        with views.taken_in() as database:
            if not self._parts.path.exists():
                database.forget_fingerprints()
            classes, before = self._classes(database), views.classes
            manifest = self._manifest(classes)
            write_manifest(self.path, views.manifest | {"complete": False})
            self._parts.gather_earlier()
            # Other tools would take these files for this job's result. They come back if it changes nothing.
            is_same = classes == before and manifest.get("unknown_id") == views.manifest.get("unknown_id")
            for name in (INSTANCES, PANOPTIC):
                _move(self.path / name, self._parts.path / name)
                if not is_same:
                    (self._parts.path / name).unlink(missing_ok=True)
            if classes.dtype != before.dtype or classes.names[: len(before.names)] != before.names:
                for name in database.image_keys():
                    semantic_path(self.path, name).unlink(missing_ok=True)
            write_manifest(self.path, manifest)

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
                + (
                    "if that was by --model, pass it again"
                    if key == "weights"
                    else "to go on, give the same options again"
                )
                + "; otherwise choose another --out"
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
            names = set(database.image_keys(with_absent=True))
            return _Earlier(names, database.fingerprints(), database.kept_results(), self._parts.earlier())

    def reuse(self, sample: Sample, fingerprint: Fingerprint) -> bool:
        """Take over an earlier job's result for the image as it is now. Returns False if there is none."""
        earlier, name = self._earlier, sample.name
        if part := earlier.parts.get(name):
            if part["fingerprint"] == fingerprint.inputs:
                return True
            self._discard(name, part)
        if (name, fingerprint.inputs, len(sample.boxes)) in earlier.kept_results:  # its labels were away, and are back
            self._parts.add(name, bare_part(fingerprint))
            return True
        return (name, fingerprint.inputs) in earlier.fingerprints

    def _discard(self, name: str, part: Row) -> None:
        """What a stopped job made for an image that has changed since."""
        if name not in self._earlier.images:
            for file, (written, _) in part["views"].items():
                self._make_way(view_path(self.path, file, name), expected=written)
        self._parts.add(name, None)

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
        with views.taken_in() as database:
            away = self._set_away(database, samples)
            inputs = Merge(
                database,
                self.dataset,
                samples,
                self._parts.results(),
                classes=views.classes,
                has_own_ids=self.dataset.has_ids and (self._boxes or {}).get("from") in ("input", "a run"),
                detecting=self.detecting,
            ).run()
        self._remove_other_pictures(samples, away)
        self._parts.clear()
        problems = [*self.dataset.problems, *failures.values()]
        with views.taken_in() as database:
            for name in (INSTANCES, PANOPTIC):
                _move(self._parts.path / name, self.path / name)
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
            database.outdate_views()
            log.warning("%d images are no longer in the job; their masks are kept until they come back", len(away))
        return list(away)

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
        outdated = [
            record.id
            for state in states
            for record in (*filter(state.is_outdated, state.objects), *state.outdated_deletions)
        ]
        if outdated:
            log.warning(
                "%d edited objects, such as annotation %s, have another box or image now; "
                "their edits are kept, and marked `outdated` for another look",
                len(outdated),
                outdated[0],
            )

    def _manifest(self, classes: ClassMap) -> Manifest:
        """That of the folder while the job runs."""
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
            "complete": False,
        }
