"""The base class of a user's own input format."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from boxseg.datamodules.formats.listing import Listing, Request
from boxseg.datamodules.formats.named import Record, as_listing
from boxseg.structures.errors import BoxsegError
from boxseg.structures.signatures import fitted, shortened


class Reader:
    """A format of boxes. Subclass it and define `records`.

    boxseg then finds the images, numbers the classes and checks the boxes, as it does for its own formats.

    Example:
        >>> class Lines(Reader):
        ...     def records(self, path):
        ...         for line in path.read_text().splitlines():
        ...             image, name, *corners = line.split()
        ...             yield Record(image, [Shape(name, tuple(map(float, corners)))])
    """

    classes: Sequence[str] = ()
    """The classes in their order. By default they are those that occur, sorted."""

    def records(self, path: Path) -> Iterable[Record]:
        """The images of the data set at `path`, with their boxes. Several records of one image are joined."""
        raise BoxsegError(f"{type(self).__name__}: must define records(path)")

    def recognises(self, path: Path, /) -> bool:
        """Whether `path` is in this format. A reader that the user has chosen is trusted to be right."""
        return True

    def splits(self, path: Path, /) -> Mapping[str, Path]:
        """The splits that can be read on their own. With `records` there are none, and a record names its split."""
        return {}

    def read(self, request: Request, /) -> Listing:
        """What boxseg calls. Override it in place of `records` for a format with ids of its own."""
        by_image: dict[str, Record] = {}
        for record in map(self._checked, self.records(request.path)):
            if (earlier := by_image.setdefault(record.image, record)) is not record:
                earlier.boxes += record.boxes
        return as_listing(request, list(by_image.values()), declared=self.classes)

    def _checked(self, record: Record) -> Record:
        """A copy with plain types."""
        if not isinstance(record, Record):
            raise BoxsegError(f"{type(self).__name__}: records() must give boxseg.Records, not {shortened(record)}")
        shapes = []
        for shape in record.boxes:
            try:
                corners = fitted(shape.corners, tuple[float, float, float, float])
                if not all(map(math.isfinite, corners)):
                    raise ValueError(corners)
                shapes.append(shape._replace(name=fitted(shape.name, str | None), corners=corners))
            except (AttributeError, ValueError):
                raise BoxsegError(
                    f"{type(self).__name__}: a box of {record.image} must be a boxseg.Shape with its class as text "
                    f"and four numbers as its corners, not {shape!r:.100}"
                ) from None
        return replace(record, image=str(record.image), boxes=shapes)
