"""What the writers of all formats share."""

import logging
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from boxseg.io.files import atomic
from boxseg.io.images import plain_format, read_sample
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import encode_mask, read_mask
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.records import Box, ClassMap, Sample, unused_id
from boxseg.structures.splits import effective_roles, role, seeded_holdout
from boxseg.structures.windows import Window

_VALIDATION = 0.1  # the share of a split that is made where a format needs one


@dataclass(frozen=True)
class Export:
    """A label folder on its way to becoming a data set in `out`. A partition's unknown segments are one more class."""

    folder: LabelFolder
    out: Path
    polygons: bool
    seed: int = 0

    @cached_property
    def classes(self) -> ClassMap:
        own = self.folder.classes
        if self.folder.kind != "partitions":
            return own
        return ClassMap((*own.names, own.unknown_name), (*own.ids, unused_id(own.ids)))

    @cached_property
    def samples(self) -> list[Sample]:
        samples = list(self.folder.samples.values())
        if self.folder.kind != "partitions":
            return samples
        first_id = unused_id(box.id for sample in samples for box in sample.boxes if box.id is not None)
        for position, sample in enumerate(samples):
            unknown = tuple(self._unknown_segments(sample, first_id))
            samples[position], first_id = (
                replace(sample, boxes=sample.boxes + unknown, annotated=True),
                first_id + len(unknown),
            )
        return samples

    def _unknown_segments(self, sample: Sample, first_id: int) -> Iterator[Box]:
        state = self.folder.state(sample)
        ids = state.segment_ids()
        unknown = (segment for segment, record in state.segments() if segment.id and not record)
        for number, segment in enumerate(sorted(unknown), first_id):
            window = Window(*segment.window)
            stored = encode_mask(BoxMask(window, ids[window.slices] == segment.id), sample.shape)
            yield Box(window, len(self.classes.names), number, stored=stored)

    def semantic(self, sample: Sample) -> ClassImage:
        semantic = self.folder.semantic(sample)
        if self.folder.kind == "partitions":
            return np.where(semantic == 0, len(self.classes.names), semantic).astype(semantic.dtype)
        return semantic

    def split(self, sample: Sample) -> str:
        """`train`, `val` or `test`. An image of no known split trains."""
        return self._roles[sample.split or self.folder.manifest["split"]]

    @cached_property
    def _roles(self) -> dict[str | None, str]:
        return effective_roles({sample.split or self.folder.manifest["split"] for sample in self.samples})

    @property
    def has_splits(self) -> bool:
        return bool(role(self.folder.manifest["split"]) or any(role(sample.split) for sample in self.samples))

    def splits_with_validation(self) -> dict[str, str]:
        """Each image's split by its name. Where there is no `val`, a seeded share of `train` becomes it."""
        splits = {sample.name: self.split(sample) for sample in self.samples}
        if "val" in splits.values():
            return splits
        training = (sample.name for sample in self.samples if splits[sample.name] == "train" and sample.annotated)
        if held := seeded_holdout(training, _VALIDATION, self.seed):
            logging.getLogger("boxseg").info("there is no val split, so %d training images become one", len(held))
        return splits | dict.fromkeys(held, "val")

    @staticmethod
    def name(sample: Sample) -> str:
        """The image's name in the output. Lists and XML are UTF-8, so a Latin-1 file name is spelt anew."""
        try:
            sample.name.encode()
        except UnicodeEncodeError:
            return os.fsencode(sample.name).decode("latin-1")
        return sample.name

    def objects(self, sample: Sample) -> Iterator[tuple[Box, BoxMask]]:
        return ((box, read_mask(sample, box)) for box in sample.objects)

    def copy_image(self, sample: Sample, stem: Path, formats: tuple[str, ...] = ("JPEG", "PNG")) -> Path:
        """A copy that every tool decodes to the pixels that the masks belong to; the same bytes where those do."""
        own = plain_format(sample)
        kind = own if own in formats else formats[-1]
        target = stem.with_name(f"{stem.name}.{'jpg' if kind == 'JPEG' else 'png'}")
        with atomic(target) as temporary:
            if kind == own:
                shutil.copyfile(sample.path, temporary)
            else:
                Image.fromarray(read_sample(sample)).save(temporary, kind, quality=95, subsampling=0)
        return target
