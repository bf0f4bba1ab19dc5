"""Taking in an `instances.json` or a `panoptic.json` that a person has changed, annotation by annotation."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxseg.io.coco_json import Row
from boxseg.io.files import read_json
from boxseg.io.run_lengths import decode_runs
from boxseg.store.coco_views import annotation_row, panoptic_row
from boxseg.store.database import Database
from boxseg.store.edits import Editor
from boxseg.store.pairing import NEAR, SAME_PLACE, Pairing, box_of, id_of, mask_of
from boxseg.store.records import ImageRecord, ObjectRecord
from boxseg.store.replay import ImageState
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import ClassMap, Corners, StoredMask, fit_box
from boxseg.structures.windows import Window

_UNMOVED = 0.01  # pixels


class ChangedFile:
    """A COCO file as a person left it. Its images and classes go by name, so a tool may have renumbered them."""

    def __init__(self, path: Path, classes: ClassMap) -> None:
        document = read_json(path)
        self.classes = classes
        self._class_names = {str(row["id"]): str(row["name"]) for row in document["categories"]}
        self.unknown_id = next((row["id"] for row in document["categories"] if row["name"] == classes.unknown_name), 0)
        self._images = {row["file_name"]: row for row in document["images"]}
        self._annotations: dict[str, list[Row]] = defaultdict(list)
        for row in document["annotations"]:
            self._annotations[str(row["image_id"])].append(row)

    def images(self, database: Database) -> Iterator[tuple[ImageRecord, list[Row] | None]]:
        """Each image of the folder with its annotations, or None if it was taken out of the file."""
        for image in database.images():
            row = self._images.pop(image.file_name, None)
            if row and (int(row["height"]), int(row["width"])) != image.shape:
                raise BoxsegError(f"the size of {image.file_name} was changed")
            if not row:
                self._annotations.pop(str(image.id), None)
            yield image, row and self._annotations.pop(str(row["id"]), [])
        if self._images:
            raise BoxsegError(f"{next(iter(self._images))} is no image of this folder; add images to the data set")
        if self._annotations:
            raise BoxsegError(f"an annotation has the image_id {next(iter(self._annotations))}, which no image has")

    def class_name(self, row: Row) -> str:
        name = self._class_names.get(str(row["category_id"]))
        if name is None or self.classes.index(name) < 0:
            raise BoxsegError(
                f"the category {name or row['category_id']} is none of {self.classes.in_words}; "
                "add or rename classes in the data set"
            )
        return self.classes.titles[self.classes.index(name)]

    def is_unknown(self, row: Row) -> bool:
        return self._class_names.get(str(row["category_id"])) == self.classes.unknown_name


def take_in_instances(database: Database, path: Path, classes: ClassMap, shows: int) -> None:
    """Log how the file differs from what was written when it showed the edits up to number `shows`."""
    file = ChangedFile(path, classes)
    for image, rows in file.images(database):
        editor = Editor(database, image)
        written, present = ImageState(image, classes, until=shows), ImageState(image, classes)
        if rows is None:
            _leave_out(editor, present)
            continue
        for row in rows:
            file.class_name(row)  # which refuses a class that was renamed
        # A row that says what the folder says now is no edit. boxseg may have written it just before it was killed.
        current = {str(record.id): annotation_row(present, record) for record in present.objects}
        settled = {str(row.get("id")) for row in rows if row == current.get(str(row.get("id")))}
        rows = [row for row in rows if str(row.get("id")) not in settled]
        records = [record for record in written.objects if str(record.id) not in settled]
        pairing = _pair([_sketch(row, image.shape) for row in rows], [_sketch_of(written, each) for each in records])
        for place, row in enumerate(rows):
            try:
                if sketch := pairing.pairs.get(place):
                    record = next(record for record in records if record.key == sketch.key)
                    _take_in_row(editor, record, annotation_row(written, record), row, file.class_name(row))
                else:
                    _add_row(editor, row, file.class_name(row))
            except BoxsegError as error:
                raise BoxsegError(f"annotation {row.get('id')}: {error}") from error
        paired = {sketch.key for sketch in pairing.pairs.values()}
        for record in records:
            if record.key not in paired and str(record.id) in current:
                editor.delete(record)


def _bbox(row: Row) -> list[float]:
    """Its `x, y, w, h`; zeros if it has none."""
    try:
        values: list[float] = np.asarray_chkfinite(row.get("bbox") or [0] * 4, float).reshape(4).tolist()
    except (TypeError, ValueError):
        raise BoxsegError(f"annotation {row.get('id')}: its bbox must be four numbers, not {row['bbox']}") from None
    return values


def _sketch(row: Row, shape: tuple[int, int]) -> ObjectRecord:
    """As much of an annotation as it takes to tell which object it is."""
    x, y, width, height = _bbox(row)
    corners = fit_box((x, y, x + width, y + height), shape)[0]
    return ObjectRecord("", corners, StoredMask(row.get("segmentation") or [], area=0), id=row.get("id"))


def _sketch_of(state: ImageState, record: ObjectRecord) -> ObjectRecord:
    return replace(_sketch(annotation_row(state, record), state.shape), key=record.key)


def _pair(rows: list[ObjectRecord], written: list[ObjectRecord]) -> Pairing:
    """The mask and the box come before the id, since tools renumber."""
    pairing = Pairing(rows).by_trait(written, lambda each: (mask_of(each), box_of(each), id_of(each)))
    pairing.by_trait(written, lambda each: (mask_of(each), box_of(each))).by_trait(written, box_of)
    pairing.by_trait(written, id_of, least=NEAR).by_trait(written, mask_of, least=NEAR)
    return pairing.by_overlap(written, SAME_PLACE).by_trait(written, id_of)


def _leave_out(editor: Editor, state: ImageState) -> None:
    """An image that was taken out of the file says nothing any more: all of it is ignore."""
    for record in (record for record in state.objects if record.state != "rejected"):
        editor.reject(record)
    editor.paint_all_ignore()


def _is_rejected(row: Row) -> bool:
    return bool(int(row.get("iscrowd") or 0) or row.get("rejected") or row.get("state") == "rejected")


def _corners(row: Row, shape: tuple[int, int]) -> Corners:
    x, y, width, height = _bbox(row)
    corners, fault = fit_box((x, y, round(x + width, 6), round(y + height, 6)), shape)
    if fault:
        raise BoxsegError(f"its box {fault}")
    return corners


def _mask(row: Row, shape: tuple[int, int], with_unsure: bool) -> BoxMask:
    runs = decode_runs(row.get("segmentation") or [], shape)
    if not (window := runs.extent):
        raise BoxsegError("its mask is empty; take the annotation out to delete the object")
    if not (with_unsure and row.get("ignore_mask")):
        return BoxMask(window, runs.mask(window))
    unsure = decode_runs(row["ignore_mask"], shape)
    window = window.joined(unsure.extent)
    return BoxMask(window, runs.mask(window), unsure.mask(window) & ~runs.mask(window))


def _differs(key: str, written: Row, row: Row, shape: tuple[int, int]) -> bool:
    """Whether two annotations have other pixels under a key, however each is spelt."""
    if written.get(key) == row.get(key):
        return False
    before, after = (decode_runs(each.get(key) or [], shape).rle for each in (written, row))
    return before != after


def _take_in_row(editor: Editor, record: ObjectRecord, written: Row, row: Row, class_name: str) -> None:
    shape = editor.image.shape
    if class_name != record.class_name:
        editor.set_class(record, class_name)
    fields: dict[str, Any] = {}
    corners = record.corners
    if not np.allclose(_bbox(row), written["bbox"], rtol=0, atol=_UNMOVED):
        corners = _corners(row, shape)
        fields |= {"corners": corners, "bbox": None}
    if bool(int(row.get("difficult") or 0)) != record.difficult:
        fields["difficult"] = not record.difficult
    if row.get("score") not in (None, record.score):
        fields["score"] = float(row["score"])
    if fields:
        editor.set_fields(record, **fields)

    unsure_differs = _differs("ignore_mask", written, row, shape) and "ignore_mask" in row
    is_redrawn = unsure_differs or _differs("segmentation", written, row, shape)
    if is_redrawn:
        editor.replace(record, _mask(row, shape, with_unsure=unsure_differs), corners)
    if _is_rejected(written):
        stays_rejected = all(row.get(key) == written.get(key) for key in ("iscrowd", "rejected"))
        if is_redrawn and stays_rejected and record.mask.area:
            editor.set_fields(record, crowd=True)
        elif not is_redrawn and not stays_rejected and record.mask.area:
            editor.accept(record)
    elif _is_rejected(row):
        editor.reject(record)
    elif row.get("state") == "accepted" and record.state == "generated" and not is_redrawn:
        editor.accept(record)


def _add_row(editor: Editor, row: Row, class_name: str) -> None:
    shape = editor.image.shape
    corners = _corners(row, shape) if row.get("bbox") else None
    if corners and _is_rejected(row) and not row.get("segmentation"):
        window = Window.of(corners, shape)
        mask = BoxMask(window, np.ones(window.shape, bool))
    else:
        mask = _mask(row, shape, with_unsure=True)
    id = row.get("id")
    record = editor.add(class_name, mask, corners, id=id if isinstance(id, int | str) else None)
    if _is_rejected(row):
        editor.set_fields(record, crowd=True)


def take_in_panoptic(database: Database, path: Path, classes: ClassMap, shows: int) -> None:
    """A segment may have got another class, or `iscrowd`; an unknown one that got a class is a new object."""
    file = ChangedFile(path, classes)
    for image, annotations in file.images(database):
        editor, written = Editor(database, image), ImageState(image, classes, until=shows)
        if not annotations:
            _leave_out(editor, written)
            continue
        rows = {row["id"]: row for row in annotations[0]["segments_info"] if not file.is_unknown(row)}
        present = ImageState(image, classes)
        if annotations[0] == panoptic_row(present, file.unknown_id):  # boxseg wrote it just before it was killed
            continue
        for segment, record in written.segments():
            row = rows.pop(segment.id, None)
            if row and not record:
                record = editor.add(file.class_name(row), BoxMask.of(written.segment_ids() == segment.id))
            if record and not row:
                editor.delete(record)
            elif record and row:
                if file.class_name(row) != record.class_name:
                    editor.set_class(record, file.class_name(row))
                if _is_rejected(row) != (record.state == "rejected"):
                    (editor.reject if _is_rejected(row) else editor.accept)(record)
        if rows:
            raise BoxsegError(f"the segment {next(iter(rows))} is not in the panoptic PNG of {image.name}")
