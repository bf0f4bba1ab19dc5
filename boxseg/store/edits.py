"""The edits that a person can make to one image, as entries in the log."""

from dataclasses import replace
from typing import Any

import numpy as np

from boxseg.io.run_lengths import encode
from boxseg.store.database import Database
from boxseg.store.objects import encode_mask
from boxseg.store.records import BACKGROUND, IGNORE, NO_JOB, ImageRecord, ObjectRecord
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.records import ClassMap, Corners, Id
from boxseg.structures.windows import Mask, Window


class Editor:
    """Appends edits of one image to the log."""

    def __init__(self, database: Database, image: ImageRecord) -> None:
        self.database, self.image = database, image

    def accept(self, record: ObjectRecord) -> None:
        """The edit keeps a copy of the mask, so that a job which redoes the image cannot change what was accepted."""
        state = "corrected" if record.state == "corrected" or record.position is None else "accepted"
        self.database.log(self.image, "accept", record.key, {"state": state, "mask": record.mask, "crowd": False})

    def reject(self, record: ObjectRecord) -> None:
        self.database.log(self.image, "reject", record.key, {"state": "rejected"})

    def delete(self, record: ObjectRecord) -> None:
        self.database.log(self.image, "delete", record.key, {"state": "deleted"})

    def set_class(self, record: ObjectRecord, name: str) -> None:
        self.database.log(self.image, "set_class", record.key, {"class_name": name})

    def set_fields(self, record: ObjectRecord, **fields: Any) -> None:
        """For the fields that have no edit of their own, such as `difficult`."""
        self.database.log(self.image, "set_fields", record.key, fields)

    def replace(self, record: ObjectRecord, mask: BoxMask, corners: Corners | None = None) -> None:
        """`corners` moves the box. Except in a partition, the box grows where the mask leaves it."""
        box = corners or record.corners
        if self.image.segments is None:
            box = _holding(box, mask, self.image.shape)
        changes = self._drawn(mask) | ({"corners": box, "bbox": None} if box != record.corners else {})
        self.database.log(self.image, "replace", record.key, changes)

    def add(self, class_name: str, mask: BoxMask, corners: Corners | None = None, id: Id | None = None) -> ObjectRecord:
        """The new object gets `id` if that is free, and else a number above all others."""
        if id is None or self.database.find_object(id):
            id = self.database.new_id()
        self.database.reserve_ids([id])
        box = _holding(corners or mask.extent or mask.window, mask, self.image.shape)
        changes: dict[str, Any] = self._drawn(mask) | {"class_name": class_name}
        record = ObjectRecord(class_name, box, changes["mask"], id=id, fingerprint=NO_JOB)
        assert self.image.key
        record = replace(record, key=self.database.save_object(self.image.key, record))
        self.database.log(self.image, "add", record.key, changes)
        return record

    def paint(self, semantic: ClassImage, where: Mask, classes: ClassMap) -> None:
        """Set pixels of the class map that no object accounts for. Classes go by name, since indices can change."""
        meanings: dict[int, str | int] = {0: BACKGROUND, classes.ignore_index: IGNORE}
        meanings |= enumerate(classes.names, 1)
        whole = Window(0, 0, *semantic.shape[::-1])
        pixels = [
            (meanings[index], encode(where & (semantic == index), whole, self.image.shape))
            for index in np.unique(semantic[where]).tolist()
        ]
        if pixels:
            self.database.log(self.image, "paint", None, {"pixels": pixels})

    def paint_all_ignore(self) -> None:
        whole = Window(0, 0, *self.image.shape[::-1])
        code = encode(np.ones(whole.shape, bool), whole, self.image.shape)
        self.database.log(self.image, "paint", None, {"pixels": [(IGNORE, code)]})

    def _drawn(self, mask: BoxMask) -> dict[str, Any]:
        return {"state": "corrected", "mask": encode_mask(replace(mask, quality=1.0), self.image.shape), "crowd": False}


def _holding(corners: Corners, mask: BoxMask, shape: tuple[int, int]) -> Corners:
    """The box, with each side that the mask passes moved out to the mask."""
    window = Window.of(corners, shape)
    grown = window.joined(BoxMask(mask.window, mask.claimed).extent)
    x0, y0, x1, y1 = (float(own if old == new else new) for own, old, new in zip(corners, window, grown, strict=True))
    return x0, y0, x1, y1
