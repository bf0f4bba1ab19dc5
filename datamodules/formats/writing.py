"""What the writers of all formats share."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image

from boxseg.core.files import atomic
from boxseg.core.images import is_deep_colour, open_image, read_image
from boxseg.core.label_folder import LabelFolder
from boxseg.core.masks import BoxMask
from boxseg.core.records import Box, Sample


@dataclass(frozen=True)
class Export:
    """A label folder on its way to becoming a data set in `out`."""

    folder: LabelFolder
    out: Path
    polygons: bool

    def split(self, sample: Sample) -> str:
        """`train`, `val` or `test`."""
        name = str(self.folder.manifest["split"] or sample.split).rpartition("/")[2]
        return name if name in ("val", "test") else "val" if name == "valid" else "train"

    @property
    def samples(self) -> list[Sample]:
        return list(self.folder.samples.values())

    def objects(self, sample: Sample) -> Iterator[tuple[Box, BoxMask]]:
        return ((box, self.folder.mask(sample, box)) for box in sample.objects)

    def copy_image(self, sample: Sample, stem: Path, formats: tuple[str, ...] = ("JPEG", "PNG")) -> Path:
        """A copy that every tool decodes to the pixels that the masks belong to; the same bytes where those do."""
        with open_image(sample.path) as image:
            plain = image.mode in ("RGB", "L") and not is_deep_colour(image)
            unturned = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            same = plain and unturned and image.format in formats
            kind = str(image.format) if same else formats[-1]
        target = stem.with_name(f"{stem.name}.{'jpg' if kind == 'JPEG' else 'png'}")
        with atomic(target) as temporary:
            if same:
                shutil.copyfile(sample.path, temporary)
            else:
                Image.fromarray(read_image(sample.path, sample.upright)).save(
                    temporary, kind, quality=95, subsampling=0
                )
        return target
