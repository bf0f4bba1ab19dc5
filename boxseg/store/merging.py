"""Putting a job's results into the database, so that each object keeps its id and its edits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from boxseg.store.database import Database, image_values, object_values
from boxseg.store.edits import Editor
from boxseg.store.migration import log_differences
from boxseg.store.pairing import NEAR, SAME_PLACE, Pairing, box_of, class_of, id_of, mask_of
from boxseg.store.parts import Results
from boxseg.store.records import NO_JOB, ImageRecord, ObjectRecord, View
from boxseg.store.replay import ImageState
from boxseg.store.results import image_record
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import ClassMap, Dataset, Id, Sample


class Merge:
    """The move of one job's `parts` into the database. `samples` are the images that the job has done."""

    def __init__(
        self,
        database: Database,
        dataset: Dataset,
        samples: Sequence[Sample],
        parts: Results,
        *,
        classes: ClassMap,
        has_own_ids: bool,
        detecting: bool,
    ) -> None:
        """`has_own_ids` says that the boxes' ids are the data set's, not positions that shift as boxes come."""
        self.database, self.dataset, self.samples, self.parts = database, dataset, samples, parts
        self.classes, self.has_own_ids, self.detecting = classes, has_own_ids, detecting
        self.keys = database.image_keys(with_absent=True)

    def run(self) -> str:
        """Returns the fingerprint of all inputs."""
        database, fingerprints = self.database, []
        database.reserve_ids(box.id for sample in self.dataset.samples for box in sample.boxes if box.id is not None)
        edited, positions, is_changed = database.latest_edits(), database.positions(), False
        for position, sample in enumerate(self.samples):
            part, key = self.parts.get(sample.name), self.keys.get(sample.name)
            earlier = database.image(key, with_edits=key in edited) if key else None
            if not (image := image_record(self.dataset, sample, part, earlier, self.detecting)):
                raise BoxsegError(f"the result for {sample.path} is gone from .parts/; run the command again")
            fingerprints.append(image.fingerprint)
            if part and not earlier:
                self._insert(image, position, views=part["views"])
            elif earlier and (part or positions[key] != position or not self._is_unchanged(image, earlier)):
                self._update(image, earlier, position, was_away=positions[key] is None)
            else:
                continue
            is_changed = True
        if is_changed:
            database.renumber_duplicates()
            database.outdate_views()
        return digest(fingerprints)

    def _id_for(self, new: ObjectRecord, old: ObjectRecord | None) -> Id:
        is_first_job = not self.keys
        if new.id is not None and (self.has_own_ids or is_first_job):
            return new.id
        return old.id if old and old.id is not None else self.database.new_id()

    def _is_unchanged(self, image: ImageRecord, earlier: ImageRecord) -> bool:
        made = earlier.job_objects
        return (
            image_values(image) == image_values(earlier)
            and list(map(object_values, image.objects)) == list(map(object_values, made))
            and all(self._id_for(new, old) == old.id for new, old in zip(image.objects, made, strict=True))
        )

    def _insert(self, image: ImageRecord, position: int, views: dict[str, tuple[str, str]]) -> None:
        key = self.database.save_image(image, position)
        for record in image.objects:
            record.id = self._id_for(record, None)
        self.database.save_objects(key, image.objects)
        for file, (written, stamp) in views.items():
            self.database.save_view(View(file, key, written, stamp, shows=0, is_outdated=False))

    def _update(self, image: ImageRecord, earlier: ImageRecord, position: int, was_away: bool) -> None:
        database, image.key = self.database, earlier.key
        key = database.save_image(image, position)
        now = database.latest_edit() if earlier.edits else 0
        is_other_image = earlier.image_digest not in (None, image.image_digest)
        pairing = self._pair(image, earlier)
        for place, record in enumerate(image.objects):
            old = pairing.pairs.get(place)
            record.id = self._id_for(record, old)
            if old:
                is_other_box = old.fingerprint != record.fingerprint and box_of(old) != box_of(record)
                record.changed_at = now if is_other_image or is_other_box or old.position is None else old.changed_at
            record.key = database.save_object(key, replace(record, key=old.key) if old else record)

        edited = {edit.target for edit in earlier.edits if edit.action != "undo"}
        for old in pairing.unpaired(earlier.objects):
            if old.key in edited:
                old.fingerprint = NO_JOB if old.fingerprint == image.fingerprint else old.fingerprint
                old.changed_at = now if is_other_image else old.changed_at
                database.save_object(key, old)
            elif image.objects or old.fingerprint == image.fingerprint:  # with no box at all, its labels may be away
                database.drop_object(old)

        was_taken_out = was_away and not earlier.objects
        if earlier.imported and (
            was_taken_out or earlier.fingerprint == image.fingerprint or earlier.imported == self._inputs
        ):
            log_differences(Editor(database, image), earlier, pairing, was_taken_out)
        if _look_of(image) != _look_of(earlier):
            database.outdate_views(key)

    @cached_property
    def _inputs(self) -> str:
        """The fingerprint of all inputs, for a job that has done every image anew."""
        return digest([(self.parts.get(sample.name) or {}).get("fingerprint") for sample in self.samples])

    def _pair(self, image: ImageRecord, earlier: ImageRecord) -> Pairing:
        """The same box comes before the same id, since tools renumber.

        A deleted object comes last and needs a close match, or its edit would swallow a box that is meant to stay.
        """
        pairing, state = Pairing(image.objects), ImageState(earlier, self.classes)
        made = [record for record in earlier.objects if record.position is not None]
        if earlier.fingerprint == image.fingerprint:
            pairing.by_trait(earlier.job_objects, mask_of)
        deleted = [record for record in made if state.edited[record.key].state == "deleted"]
        kept = [record for record in made if state.edited[record.key].state != "deleted"]
        pairing.by_trait([*kept, *deleted], box_of)
        if self.has_own_ids:
            pairing.by_trait(kept, id_of, least=NEAR)
        pairing.by_overlap(kept, SAME_PLACE).by_overlap(deleted, SAME_PLACE, within=class_of)
        pairing.by_overlap(kept, NEAR, within=class_of)
        shown = {record.key for record in state.objects}
        added = [record for record in earlier.objects if record.position is None and record.key in shown]
        return pairing.by_overlap(added, SAME_PLACE, within=class_of)


def _look_of(image: ImageRecord) -> list[object]:
    """All that its PNGs depend on, beside its edits."""
    objects = [(record.key, box_of(record), record.mask) for record in image.job_objects]
    return [image.fingerprint, image.class_map, image.partition, objects]
