"""What a user may say about how a data set is read, where boxseg cannot tell or should not guess."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from boxseg.structures.errors import BoxsegError
from boxseg.structures.registry import class_path, is_class_path
from boxseg.structures.rendering import Rendering

_ALIASES = {
    "file": "filename image path",
    "class": "label category",
    "x0": "xmin left",
    "y0": "ymin top",
    "x1": "xmax right",
    "y1": "ymax bottom",
    "x": "",
    "y": "",
    "cx": "",
    "cy": "",
    "w": "width",
    "h": "height",
    "bbox": "",
    "score": "confidence conf",
    "crowd": "iscrowd",
    "split": "",
    "track": "",
    "angle": "radians",
    "degrees": "",
}
_FIELDS = {spelling: name for name, others in _ALIASES.items() for spelling in (name, *others.split())}
LAYOUTS = {"corners": ("x0", "y0", "x1", "y1"), "corner": ("x", "y", "w", "h"), "centre": ("cx", "cy", "w", "h")}
"""The ways to give a box by four numbers."""


@dataclass(frozen=True)
class Columns:
    """`--columns`: what a file's columns hold, in their order or by their names."""

    order: tuple[str, ...] = ()
    """Fields; `_` stands for a column that is not read."""
    named: dict[str, str] = field(default_factory=dict)
    """From a field to the file's own name for it."""

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """`file,x0,y0,x1,y1,class`, or `class=species`, or both."""
        order, named = [], {}
        for item in filter(None, map(str.strip, re.split(",", text or ""))):
            written, equals, name = item.partition("=")
            if (meaning := "_" if item == "_" else _FIELDS.get(written.strip().lower())) is None:
                raise BoxsegError(
                    f"--columns names {written!r}; the fields are {', '.join(_ALIASES)}, and _ to skip one"
                )
            if equals:
                named[meaning] = name.strip()
            else:
                order.append(meaning)
        if twice := [name for name in order if name != "_" and order.count(name) > 1]:
            raise BoxsegError(f"--columns names {twice[0]} twice; a box's corners are x0,y0,x1,y1")
        return cls(tuple(order), named)

    def __bool__(self) -> bool:
        return bool(self.order or self.named)

    def list_layout(self) -> str:
        """How to read a box that is a list of four numbers: as COCO does, unless these columns say otherwise."""
        if not self.order:
            return "corner"
        for name, fields in LAYOUTS.items():
            if self.order == fields:
                return name
        choices = " or ".join(",".join(fields) for fields in LAYOUTS.values())
        raise BoxsegError(f"in this data a box is a list of four numbers, so --columns must be {choices}")


@dataclass(frozen=True)
class Reading:
    """The options that say how a data set is read. A manifest's go to the constructor, and a user's to `of`."""

    format: str | None = None
    """The format's name, as a manifest records it. It is looked up among boxseg's own, and never imported."""
    columns: str | None = None
    rendering: Rendering = field(default_factory=Rendering)
    """What the user has set."""
    inherited: Rendering = field(default_factory=Rendering)
    """That of the labels or the model that the job goes on with."""
    reader: Any = None
    """The user's own reader, as a class path, a class or an object. It stands in for `format`."""

    @classmethod
    def of(
        cls,
        format: Any,
        columns: str | None,
        bands: Sequence[int] | None = None,
        levels: Sequence[float] | None = None,
        page: int | None = None,
    ) -> Self:
        """From a command's options. `format` is a name, or the user's own reader."""
        rendering = Rendering.of(bands, levels, page)
        if format is None or (isinstance(format, str) and not is_class_path(format)):
            return cls(format, columns, rendering)
        return cls(format if isinstance(format, str) else class_path(format), columns, rendering, reader=format)

    def inheriting(self, rendering: Rendering) -> Self:
        """What was inherited before comes first."""
        return replace(self, inherited=self.inherited.over(rendering))
