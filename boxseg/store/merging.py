"""Putting a job's result for one image into the database, so that each object keeps its id and its edits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from boxseg.store.database import Database, image_values, object_values
from boxseg.store.records import ImageRecord, ObjectRecord
from boxseg.structures.masks import pair_boxes

_SAME_OBJECT = 0.5  # the IoU from which two boxes are one object, whatever their classes
_SAME_OF_ITS_CLASS = 0.1


@dataclass(frozen=True)
class Numbering:
    """How a job's objects get their annotation ids."""

    has_own_ids: bool
    """Whether the boxes' ids are the data set's own, and not their positions, which shift when a box is added."""
    is_first: bool
    """Whether no id has been given out yet."""
    unused: Iterator[int]

    def id_for(self, new: ObjectRecord, old: ObjectRecord | None) -> int | str:
        if new.id is not None and (self.has_own_ids or self.is_first):
            return new.id
        return old.id if old and old.id is not None else next(self.unused)


def is_unchanged(image: ImageRecord, earlier: ImageRecord, numbering: Numbering) -> bool:
    """Whether a job that has reused an image's masks has nothing new to say about it."""
    made = [record for record in earlier.objects if record.fingerprint == image.fingerprint]
    return (
        image_values(image) == image_values(earlier)
        and list(map(object_values, image.objects)) == list(map(object_values, made))
        and all(numbering.id_for(new, old) == old.id for new, old in zip(image.objects, made, strict=True))
    )


def merge_image(
    database: Database, image: ImageRecord, earlier: ImageRecord | None, position: int, numbering: Numbering
) -> int:
    """`image` has the job's objects, and `earlier` is what the database had under its name. Returns its key."""
    if not earlier:
        key = database.save_image(image, position)
        for record in image.objects:
            record.id = numbering.id_for(record, None)
            database.save_object(key, record)
        return key

    image.key = earlier.key
    key, latest = database.save_image(image, position), database.latest_edit() if earlier.edits else 0
    is_other_image = earlier.image_digest not in (None, image.image_digest)
    made = [record for record in earlier.objects if record.position is not None]
    partners = _partners(image, made, numbering.has_own_ids)
    for place, record in enumerate(image.objects):
        old = partners.get(place)
        record = replace(record, id=numbering.id_for(record, old))
        if old:
            is_other_box = old.fingerprint != record.fingerprint and _box_of(old) != _box_of(record)
            record = replace(
                record, key=old.key, changed_at=latest if is_other_image or is_other_box else old.changed_at
            )
        if record != old:
            database.save_object(key, record)

    matched = {record.key for record in partners.values()}
    edited = {edit.target for edit in earlier.edits if edit.action != "undo"}
    for old in (record for record in earlier.objects if record.key not in matched):
        if old.key in edited:
            fingerprint = "gone" if old.fingerprint == image.fingerprint else old.fingerprint
            changed_at = latest if is_other_image else old.changed_at
            database.save_object(key, replace(old, fingerprint=fingerprint, changed_at=changed_at))
        elif image.objects or old.fingerprint == image.fingerprint:  # with no box at all, the labels may only be away
            database.drop_object(old)
    return key


def _box_of(record: ObjectRecord) -> tuple[object, ...]:
    return *(round(value, 2) for value in record.corners), record.class_name, record.crowd


def _id_of(record: ObjectRecord) -> object:
    return record.id


def _partners(image: ImageRecord, made: list[ObjectRecord], has_own_ids: bool) -> dict[int, ObjectRecord]:
    """For the place of each of the job's objects, the earlier record of the same object, if there is one."""
    new, partners = image.objects, dict[int, ObjectRecord]()
    same_inputs = [old for old in made if old.fingerprint == image.fingerprint and not old.crowd]
    places = [place for place, record in enumerate(new) if not record.crowd]
    if len(same_inputs) == len(places) and all(
        old.mask == new[k].mask for k, old in zip(places, same_inputs, strict=True)
    ):
        partners = dict(zip(places, same_inputs, strict=True))

    def unpaired() -> tuple[list[int], list[ObjectRecord]]:
        taken = {old.key for old in partners.values()}
        return [k for k in range(len(new)) if k not in partners], [old for old in made if old.key not in taken]

    # The same box first, since tools renumber; then the same id; then what overlaps most.
    for identity in (_box_of, _id_of) if has_own_ids else (_box_of,):
        places, olds = unpaired()
        waiting: dict[object, list[ObjectRecord]] = {}
        for old in reversed(olds):
            waiting.setdefault(identity(old), []).append(old)
        partners |= {k: found.pop() for k in places if (found := waiting.get(identity(new[k])))}
    for name in (None, *{record.class_name for record in made}):
        places, olds = unpaired()
        places = [k for k in places if name in (None, new[k].class_name)]
        olds = [old for old in olds if name in (None, old.class_name)]
        least = _SAME_OBJECT if name is None else _SAME_OF_ITS_CLASS
        pairs = pair_boxes([new[k].corners for k in places], [old.corners for old in olds], least)
        partners |= {places[mine]: olds[theirs] for mine, theirs in pairs.items()}
    return partners
