"""Building the database of a label folder that has none, which is how format version 1 is read.

Version 1 has each image's masks as the job made them in `.parts/`, and perhaps corrected in `instances.json` and
`semantic/`. The former become the records. The latter are then taken in like any view that a person has changed.

`.parts/` has no boxes, so a change to those shows only when the next job brings the data set's: see `log_differences`.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxseg.io.coco_json import Row
from boxseg.io.files import file_digest, read_json
from boxseg.io.images import read_header
from boxseg.io.mask_files import read_indices, read_painted, read_segments
from boxseg.io.run_lengths import decode_runs
from boxseg.store.database import Database, create, transaction
from boxseg.store.edits import Editor
from boxseg.store.fingerprints import UNKNOWN, inputs_fingerprint
from boxseg.store.layout import INSTANCES, PANOPTIC, PARTS, Manifest, kind_of, semantic_path, view_path
from boxseg.store.objects import decode_mask
from boxseg.store.pairing import NEAR, Pairing, mask_of
from boxseg.store.parts import Parts
from boxseg.store.records import NO_JOB, ImageRecord, ObjectRecord, Segment, View
from boxseg.store.replay import ImageState
from boxseg.store.views import Views, stamp_of
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Corners, StoredMask, unused_id
from boxseg.structures.rendering import recorded_rendering


def _is_composed(manifest: Manifest) -> bool:
    """Whether version 1's class maps of such a folder are just its masks, painted over each other."""
    return kind_of(manifest["method"], manifest["settings"]) == "objects" and not manifest["method"].startswith("round")


def convert_parts(folder: Path, manifest: Manifest) -> None:
    """Remove version 1's parts, after passing on those of a stopped job for the next job to use."""
    parts = Parts(folder)
    for path in list(parts.path.glob("*.json")):
        if not manifest.get("complete"):
            with suppress(BoxsegError, KeyError, TypeError):
                old = read_json(path)
                views = {
                    file: (old[key], "") for file, key in (("semantic", "png"), ("panoptic", "panoptic")) if key in old
                }
                part = {key: old[key] for key in ("fingerprint", "image", "boxes") if key in old}
                part |= {"views": views, "masks": [_stored(mask) for mask in old["masks"]]}
                parts.add(old["name"], part if _is_composed(manifest) else part | {"fingerprint": UNKNOWN})
        path.unlink()


def build_database(views: Views, file: Path) -> Manifest:
    """Write the records of a folder to the new database `file`. Returns the keys that its manifest lacks."""
    create(file)
    if not views.manifest.get("complete"):
        return {}
    try:
        with transaction(file, write=True) as database:
            return _Importer(views, database).run()
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise BoxsegError(f"{views.path}: its manifest.json or instances.json is damaged: {error!r}") from error


class _Importer:
    def __init__(self, views: Views, database: Database) -> None:
        self.views, self.database, self.path, self.classes = views, database, views.path, views.classes
        self.written = views.manifest.get("merged", {})
        self.coco = read_json(self.path / INSTANCES)
        self.is_corrected = file_digest(self.path / INSTANCES) != self.written.get(INSTANCES)
        self.names = dict(zip(self.classes.ids, self.classes.names, strict=True))
        has_lost_its_log = views.manifest["format_version"] > 1
        self.imported = views.manifest["inputs"] if self.is_corrected or has_lost_its_log else None
        database.reserve_ids(row["id"] for row in self.coco["annotations"])

    def run(self) -> Manifest:
        annotations, segments, added = defaultdict(list), {}, {}
        for row in self.coco["annotations"]:
            annotations[row["image_id"]].append(row)
        if self.views.kind == "partitions":
            panoptic = read_json(self.path / PANOPTIC)
            segments = {row["image_id"]: row["segments_info"] for row in panoptic["annotations"]}
            unknown = (row["id"] for row in panoptic["categories"] if row["name"] == self.classes.unknown_name)
            added["unknown_id"] = next(unknown, unused_id(self.classes.ids))
        for position, row in enumerate(self.coco["images"]):
            self._import_image(position, row, annotations[row["id"]], segments.get(row["id"]))
        if self.is_corrected:
            self._import_images_taken_out()
        for file in (INSTANCES, PANOPTIC):
            if (self.path / file).exists():
                self.database.save_view(View(file, 0, self.written.get(file, UNKNOWN), "", 0, is_outdated=False))
        return added

    def _import_image(self, position: int, row: Row, annotations: list[Row], segments: list[Row] | None) -> None:
        name = row["name"]
        if name.startswith("/") or ".." in name.split("/"):
            raise ValueError(f"the image name {name} leads out of the folder")
        part = read_json(path) if (path := self.path / f"{PARTS}/{digest(name)}.json").is_file() else {}
        image = ImageRecord(
            name=name,
            file_name=row["file_name"],
            id=row["id"],
            shape=(row["height"], row["width"]),
            fingerprint=part.get("fingerprint", UNKNOWN),
            image_digest=part.get("image"),
            upright=row.get("upright", True),
            annotated=row.get("annotated", True),
            split=row.get("split"),
            imported=self.imported,
        )
        listed = [self._record(image, annotation) for annotation in annotations]
        records = self._as_made(image, listed, part["masks"]) if self.is_corrected and part else listed
        records = [replace(record, position=place) for place, record in enumerate(records)]
        try:
            self._read_pictures(image, part, records, segments)
        except BoxsegError:
            if not self.views.mending:
                raise
            image.fingerprint = UNKNOWN  # so the job does it again
        key = self.database.save_image(image, position)
        records = [replace(record, fingerprint=image.fingerprint) for record in records]
        records = [replace(record, key=self.database.save_object(key, record)) for record in records]
        self.database.save_view(View("semantic", key, part.get("png", UNKNOWN), "", 0, is_outdated=self.is_corrected))
        if image.partition:
            picture = view_path(self.path, "panoptic", name)
            self.database.save_view(
                View("panoptic", key, file_digest(picture), stamp_of(picture) or "", 0, is_outdated=False)
            )
        self._protect(image, records, annotations, has_part=bool(part))
        if self.is_corrected and not part:
            self._keep_class_map(key)

    def _record(self, image: ImageRecord, row: Row) -> ObjectRecord:
        (x, y, width, height), (rows, columns) = row["bbox"], image.shape
        corners: Corners = max(x, 0), max(y, 0), min(round(x + width, 6), columns), min(round(y + height, 6), rows)
        return ObjectRecord(
            class_name=self.names[row["category_id"]],
            corners=corners,
            mask=_stored(row),
            bbox=row["bbox"],
            crowd=bool(row.get("iscrowd")) and row.get("state") != "rejected",
            difficult=bool(row.get("difficult")),
            score=row.get("score"),
            id=row["id"],
            fingerprint=image.fingerprint,
        )

    def _as_made(self, image: ImageRecord, listed: list[ObjectRecord], masks: list[Row]) -> list[ObjectRecord]:
        """The job's objects, from its `masks` and the boxes that the corrected file has for them."""
        made = [_stored(mask) for mask in masks]
        extents = (decode_runs(mask.segmentation, image.shape).extent or (0, 0, 1, 1) for mask in made)
        bare = [ObjectRecord(self.classes.names[0], extent, mask) for extent, mask in zip(extents, made, strict=True)]
        pairing = Pairing(bare).by_trait(listed, mask_of).by_overlap([each for each in listed if not each.crowd], NEAR)
        records = []
        for place, record in enumerate(bare):
            found = pairing.pairs.get(place) or replace(record, id=self.database.new_id())  # if it was deleted
            records.append(replace(found, mask=record.mask, crowd=False, fingerprint=image.fingerprint))
        records += [each for each in pairing.unpaired(listed) if each.crowd]
        if self._has_job_boxes(image, records):
            return records
        return [self._with_class_as_drawn(image, record) for record in records]

    def _has_job_boxes(self, image: ImageRecord, records: list[ObjectRecord]) -> bool:
        state = ImageState(replace(image, objects=[replace(r, key=k) for k, r in enumerate(records)]), self.classes)
        sample = state.sample(Path(), recorded_rendering(self.views.manifest))
        return inputs_fingerprint([image.image_digest], sample, self.classes) == image.fingerprint

    def _with_class_as_drawn(self, image: ImageRecord, record: ObjectRecord) -> ObjectRecord:
        """`.parts/` has no classes, but the class map shows the one that the job gave a mask."""
        if record.crowd:
            return record
        try:
            indices = read_indices(semantic_path(self.path, image.name), image.shape)
        except BoxsegError:
            return record
        under = indices[decode_runs(record.mask.segmentation, image.shape).mask()]
        under = under[(under > 0) & (under < len(self.classes))]
        return replace(record, class_name=self.classes.titles[np.bincount(under).argmax()]) if len(under) else record

    def _read_pictures(
        self, image: ImageRecord, part: Row, records: list[ObjectRecord], segments: list[Row] | None
    ) -> None:
        """Those that cannot be made from the masks."""
        if self.views.kind == "partitions":
            read_segments(path := view_path(self.path, "panoptic", image.name), image.shape)
            places = {record.id: place for place, record in enumerate(records)}
            image.partition = path.read_bytes()
            image.segments = [Segment(*each) for each in part.get("segments", ())] or [
                Segment(row["id"], places.get(row.get("annotation_id"), -1), row["area"], (x, y, x + w, y + h))
                for row in segments or ()
                for x, y, w, h in [row["bbox"]]
            ]
        elif not _is_composed(self.views.manifest):
            read_indices(path := semantic_path(self.path, image.name), image.shape)
            if file_digest(path) == part.get("png"):
                image.class_map = path.read_bytes()

    def _protect(self, image: ImageRecord, records: list[ObjectRecord], annotations: list[Row], has_part: bool) -> None:
        """Log the masks that are or may be a person's although no comparison shows it, so that jobs keep them."""
        editor, states = Editor(self.database, image), {row["id"]: row.get("state") for row in annotations}
        for record in (record for record in records if record.id in states and not record.crowd):
            if states[record.id] == "rejected":
                editor.reject(record)
            elif states[record.id] or (self.is_corrected and not has_part):
                editor.accept(replace(record, state=states[record.id] or "corrected"))

    def _import_images_taken_out(self) -> None:
        """Those with a part that the corrected file lacks. They are away now, and all ignore once a job has them."""
        listed = {f"{digest(row['name'])}.json" for row in self.coco["images"]}
        for part in (read_json(path) for path in (self.path / PARTS).glob("*.json") if path.name not in listed):
            if (path := semantic_path(self.path, part["name"])).is_file():
                shape = read_header(path).stored
                image = ImageRecord(part["name"], "", 0, shape, UNKNOWN, part.get("image"), imported=self.imported)
                self.database.save_image(image, position=None)
                Editor(self.database, image).paint_all_ignore()

    def _keep_class_map(self, key: int) -> None:
        """With no part to compare them with, either view may be the corrected one. So each stays as it is."""
        image = self.database.image(key)
        if (path := semantic_path(self.path, image.name)).exists():
            composed = ImageState(image, self.classes).class_map()
            painted = read_painted(path, composed, self.classes)
            Editor(self.database, image).paint(painted, painted != composed, self.classes)
            self.database.save_view(View("semantic", key, file_digest(path), "", 0, is_outdated=False))


def log_differences(editor: Editor, imported: ImageRecord, pairing: Pairing, was_taken_out: bool) -> None:
    """For a job on unchanged data: wherever its boxes differ from the `imported` ones, a person had changed those."""
    for place, record in enumerate(pairing.new):
        if was_taken_out:
            editor.reject(record)
        elif not (old := pairing.pairs.get(place)):
            editor.delete(record)
        elif not any(edit.target == old.key and edit.action == "delete" for edit in imported.edits):
            own = {name for edit in imported.edits if edit.target == old.key for name in edit.changes}
            names = [
                name for name in ("class_name", "difficult", "score") if getattr(old, name) != getattr(record, name)
            ]
            names += [] if np.allclose(old.corners, record.corners, rtol=0, atol=0.01) else ["corners", "bbox"]
            if changes := {name: getattr(old, name) for name in names if name not in own}:
                editor.set_fields(record, **changes)
    edited = {edit.target for edit in imported.edits}
    for old in (old for old in pairing.unpaired(imported.objects) if old.position is not None):
        if old.key in edited:
            assert editor.image.key
            editor.database.save_object(editor.image.key, replace(old, position=None, fingerprint=NO_JOB))
        else:
            added = editor.add(old.class_name, decode_mask(old.mask, old.corners, imported.shape), old.corners, old.id)
            editor.set_fields(added, crowd=old.crowd)


def _stored(row: Row) -> StoredMask:
    return StoredMask(
        row.get("segmentation", []),
        row.get("area", 1),
        row.get("quality"),
        row.get("ignore_mask"),
        row.get("whole_mask"),
    )
