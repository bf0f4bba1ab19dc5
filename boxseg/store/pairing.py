"""Telling which of an image's new boxes and masks are which of its earlier objects."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from boxseg.store.records import ObjectRecord
from boxseg.structures.masks import box_ious, pair_boxes

SAME_PLACE = 0.5
"""The IoU from which two boxes are one object's, whatever else differs."""
NEAR = 0.1
"""The IoU that is enough where the id or the class agrees too."""
Trait = Callable[[ObjectRecord], Hashable]


def box_of(record: ObjectRecord) -> Hashable:
    return *(round(value, 2) for value in record.corners), record.class_name, record.crowd


def mask_of(record: ObjectRecord) -> Hashable:
    code = record.mask.segmentation
    return str(code.get("counts") if isinstance(code, dict) else code)


def id_of(record: ObjectRecord) -> Hashable:
    return str(record.id)


def class_of(record: ObjectRecord) -> Hashable:
    return record.class_name


class Pairing:
    """Pairs `new` records with earlier ones, one to one. Each step takes what the steps before it have left.

    Example:
        >>> pairs = Pairing(new).by_trait(old, box_of).by_overlap(old, least=0.5).pairs
    """

    def __init__(self, new: Sequence[ObjectRecord]) -> None:
        self.new = new
        self.pairs: dict[int, ObjectRecord] = {}
        """The earlier record for each place in `new` that has one."""

    def unpaired(self, old: Sequence[ObjectRecord]) -> list[ObjectRecord]:
        taken = set(map(id, self.pairs.values()))
        return [record for record in old if id(record) not in taken]

    def _groups(self, old: Sequence[ObjectRecord], trait: Trait) -> list[tuple[list[int], list[ObjectRecord]]]:
        """The places in `new` and the records of `old` that are still free and share a value of the trait."""
        groups: dict[Hashable, tuple[list[int], list[ObjectRecord]]] = defaultdict(lambda: ([], []))
        for place, record in enumerate(self.new):
            if place not in self.pairs:
                groups[trait(record)][0].append(place)
        for record in self.unpaired(old):
            groups[trait(record)][1].append(record)
        return [(places, records) for places, records in groups.values() if places and records]

    def by_trait(self, old: Sequence[ObjectRecord], trait: Trait, least: float = 0) -> "Pairing":
        """Those with the same trait, in their order, if their boxes have an IoU of at least `least`."""
        for places, records in self._groups(old, trait):
            for place, record in zip(places, records, strict=False):
                if not least or box_ious(np.array([self.new[place].corners]), np.array([record.corners])) >= least:
                    self.pairs[place] = record
        return self

    def by_overlap(self, old: Sequence[ObjectRecord], least: float, within: Trait = lambda _: None) -> "Pairing":
        """Those whose boxes overlap most, among the records that share the trait `within`."""
        for places, records in self._groups(old, within):
            found = pair_boxes([self.new[k].corners for k in places], [record.corners for record in records], least)
            self.pairs |= {places[mine]: records[theirs] for mine, theirs in found.items()}
        return self
