"""An image's labels as they stand: the job's masks with people's edits replayed over them."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from boxseg.io.mask_files import segments_in
from boxseg.io.run_lengths import decode_runs
from boxseg.store.objects import decode_mask, encode_mask
from boxseg.store.records import BACKGROUND, Edit, ImageRecord, ObjectRecord, Segment
from boxseg.structures.masks import BoxMask, ClassImage, compose
from boxseg.structures.partition import Partition, Segments
from boxseg.structures.records import Box, ClassMap, Sample
from boxseg.structures.rendering import Rendering
from boxseg.structures.windows import Mask, Window


class ImageState:
    """One image after the edits up to number `until`, or all of them. Every view and every reader is made from this."""

    def __init__(self, image: ImageRecord, classes: ClassMap, until: int | None = None) -> None:
        self.image, self.classes, self.shape = image, classes, image.shape
        edits = [edit for edit in image.edits if until is None or edit.number <= until]
        undone = {edit.target for edit in edits if edit.action == "undo"}
        self.edits = [edit for edit in edits if edit.action != "undo" and edit.number not in undone]
        self._latest = {edit.target: edit.number for edit in self.edits}
        self.edited = {record.key: record for record in image.objects}
        """Every record by its key, with its edits applied; also those that are deleted or gone."""
        self._history: list[tuple[Edit, list[ObjectRecord]]] = []
        """Each edit that applies, with its object before and after."""
        for edit in self.edits:
            self._apply(edit)

    def _apply(self, edit: Edit) -> None:
        changes = edit.changes
        if edit.shape != self.shape:  # what was drawn no longer fits the image
            if "mask" in changes or edit.action == "paint":
                return
            changes = {key: value for key, value in changes.items() if key not in ("corners", "bbox")}
        if edit.action == "paint":
            self._history.append((edit, []))
            return
        before = self.edited[edit.target]
        self.edited[edit.target] = after = replace(before, **changes)
        self._history.append((edit, [each for each in (before, after) if self._is_there(each)]))

    def _is_there(self, record: ObjectRecord) -> bool:
        """Whether the job has its box, or a person has drawn it on this image."""
        if record.class_name not in self.classes.labels:
            return False
        if record.fingerprint == self.image.fingerprint:
            return True
        was_drawn = record.state == "corrected" or (record.state == "rejected" and record.position is None)
        fits = isinstance(code := record.mask.segmentation, dict) and tuple(code["size"]) == self.shape
        return was_drawn and fits and (self.image.annotated or record.position is None)

    @cached_property
    def _visible(self) -> list[ObjectRecord]:
        return [record for record in self.edited.values() if record.state != "deleted" and self._is_there(record)]

    @cached_property
    def objects(self) -> list[ObjectRecord]:
        """In the order of `instances.json`. In a partition, an edited mask takes its pixels from its neighbours."""
        if not (self.image.partition and self.edits):
            return self._visible
        ids, owners = self._edited_partition
        pixels = {key: id for id, key in owners.items()}
        return [
            replace(record, mask=encode_mask(mask, self.shape)._replace(quality=record.mask.quality))
            for record in self._visible
            for mask in [BoxMask.of(ids == pixels.get(record.key, -1))]
        ]

    @property
    def outdated_deletions(self) -> list[ObjectRecord]:
        """The deleted objects whose box or image has changed since, so that a person should look at them again."""
        deleted = (record for record in self.edited.values() if record.state == "deleted" and self._is_there(record))
        return list(filter(self.is_outdated, deleted))

    def is_unused(self, record: ObjectRecord) -> bool:
        """Whether it is a detection that explains no segment of a partition."""
        return self.image.segments is not None and not record.mask.area

    def is_outdated(self, record: ObjectRecord) -> bool:
        """Whether its box or its image has changed since a person last edited it."""
        if record.key not in self._latest:
            return False
        is_gone = record.position is not None and record.fingerprint != self.image.fingerprint
        return is_gone or self._latest[record.key] <= record.changed_at

    def mask(self, record: ObjectRecord) -> BoxMask:
        return decode_mask(record.mask, record.corners, self.shape)

    def box(self, record: ObjectRecord) -> Box:
        """A rejected object is a crowd that fills its box, since any pixel there may be the object."""
        stored = record.mask
        if record.state == "rejected":
            window = self.mask(record).window
            stored = encode_mask(BoxMask(window, np.ones(window.shape, bool), quality=stored.quality), self.shape)
        return Box(
            corners=record.corners,
            label=self.classes.labels[record.class_name],
            id=record.id,
            crowd=record.crowd or record.state == "rejected",
            difficult=record.difficult,
            score=record.score,
            bbox=record.bbox,
            stored=stored,
            state=record.state,
        )

    def sample(self, image_root: Path, rendering: Rendering) -> Sample:
        image = self.image
        return Sample(
            name=image.name,
            path=image_root / image.file_name,
            id=image.id,
            shape=image.shape,
            boxes=tuple(self.box(record) for record in self.objects if not self.is_unused(record)),
            upright=image.upright,
            annotated=image.annotated,
            split=image.split,
            rendering=rendering,
        )

    def _composed(self) -> ClassImage:
        boxes, masks = [], []
        for record in self.objects:
            boxes.append(box := self.box(record))
            if record.state == "rejected":  # its own pixels are ignore, also where it lies on another object
                boxes.append(replace(box, crowd=False, label=self.classes.ignore_index))
            if not boxes[-1].crowd:
                masks.append(self.mask(record))
        return compose(Sample(self.image.name, Path(), self.image.id, self.shape, tuple(boxes)), masks, self.classes)

    def class_map(self) -> ClassImage:
        """The objects painted over each other, or the job's own class map; then each edit, where it applies."""
        composed = self._composed()
        if not self.image.class_map and all(edit.action != "paint" for edit in self.edits):
            return composed
        stored = self.image.class_map
        semantic = np.array(Image.open(io.BytesIO(stored)), self.classes.dtype) if stored else composed.copy()
        for edit, versions in self._history:
            for index, pixels in self._painted(edit):
                semantic[pixels] = index
            for record in versions:
                mask = self.mask(record)
                fills_box = record.crowd or record.state == "rejected"
                place = mask.window.slices
                np.copyto(semantic[place], composed[place], where=fills_box or mask.claimed)
        return semantic

    def _painted(self, edit: Edit) -> Iterator[tuple[int, Mask]]:
        """The indices and the pixels of a `paint` edit. A class that the folder has lost is ignore."""
        for what, code in edit.changes.get("pixels", ()):
            index = 0 if what == BACKGROUND else self.classes.labels.get(what, self.classes.ignore_index)
            yield index, decode_runs(code, self.shape).mask()

    def reviewed_pixels(self) -> Mask:
        """(H, W): what a person has painted, and the boxes of the objects that a person has judged."""
        reviewed = np.zeros(self.shape, bool)
        for edit, versions in self._history:
            for _, pixels in self._painted(edit):
                reviewed |= pixels
            if "state" in edit.changes:
                for record in versions:
                    reviewed[self.mask(record).window.slices] = True
        return reviewed

    @cached_property
    def _edited_partition(self) -> tuple[Segments, dict[int, int | None]]:
        """The (H, W) segment ids, and the key of each known segment's object. What an object gives up is unknown."""
        assert self.image.partition
        ids, visible = segments_in(Image.open(io.BytesIO(self.image.partition))), {r.key: r for r in self._visible}
        made = {record.position: record for record in self.image.job_objects}
        owners = {
            segment.id: record.key
            for segment in self.image.segments or ()
            if (record := made.get(segment.position))
            and record.key in visible
            and visible[record.key].mask == record.mask
        }
        taken = {segment.id for segment in self.image.segments or ()}
        free = (id for id in range(1, 1 << 24) if id not in taken)
        drawn_at = {edit.target: edit.number for edit in self.edits if "mask" in edit.changes}
        drawn = [record for key, record in visible.items() if key in drawn_at and key not in owners.values()]
        for record in sorted(drawn, key=lambda record: drawn_at[record.key]):
            owners[id := next(free)] = record.key
            self.mask(record).paint(ids, id)
        return ids, owners

    def segment_ids(self) -> Segments:
        """(H, W), as the panoptic PNG has them."""
        return self._edited_partition[0]

    def segments(self) -> list[tuple[Segment, ObjectRecord | None]]:
        """Each segment of the partition, with its object if it is known."""
        if not self.edits:
            made = {record.position: record for record in self.objects}
            return [(segment, made.get(segment.position)) for segment in self.image.segments or ()]
        (pixels, owners), records = self._edited_partition, {record.key: record for record in self.objects}
        ids, numbers = np.unique(pixels, return_inverse=True)
        partition = Partition(numbers.astype(np.int32), ids.astype(np.int64))
        return [
            (Segment(id, -1, area, Window(*window)), records.get(owners.get(id)))
            for id, area, window in zip(ids.tolist(), partition.areas, partition.windows, strict=True)
        ]
