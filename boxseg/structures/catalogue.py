"""The one rule for which image a name means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Sample
from boxseg.structures.suffixes import SUFFIXES

Item = TypeVar("Item")


def _folded(name: str) -> PurePosixPath:
    """Without what systems disagree on: the slash, the case, and how an accent is encoded."""
    return PurePosixPath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/"))


class NameIndex(Generic[Item]):
    """Finds files by a name as people write it: a path from any machine, or a file's name, with or without extension.

    Of the files of that name, those count whose folders agree with the written ones, as far as both go. If that leaves
    several, the ones with exactly the written folders win, and then those with the written extension.
    """

    def __init__(self, items: Iterable[Item], path_of: Callable[[Item], str]) -> None:
        """`path_of` gives a file's path below the image root."""
        # By name, then by the folder that the file is in, so that a look-up is quick even where names repeat.
        self._items: dict[str, dict[str, list[tuple[PurePosixPath, Item]]]] = defaultdict(lambda: defaultdict(list))
        for item in items:
            path = _folded(path_of(item))
            self._items[path.stem][path.parent.name].append((path, item))

    def matches(self, name: str, same_folders: bool = False) -> list[Item]:
        """With `same_folders`, the name must have all of a file's folders, and no others."""
        written = _folded(name)
        folders = written.parent.parts
        has_extension = written.suffix in SUFFIXES and written.stem in self._items
        by_folder = self._items.get(written.stem if has_extension else written.name, {})
        near = [by_folder.get(key, []) for key in {folders[-1], ""}] if folders else by_folder.values()
        found = [
            (path, item)
            for group in near
            for path, item in group
            if all(ours == theirs for ours, theirs in zip(path.parent.parts[::-1], folders[::-1], strict=False))
        ]
        exact = [(path, item) for path, item in found if path.parent.parts == folders]
        if same_folders or (exact and folders):
            found = exact
        if has_extension:
            found = [(path, item) for path, item in found if path.suffix == written.suffix] or found
        return [item for _, item in found]


class Catalogue:
    """The images of a data set or a label folder, by any name that a user may give one."""

    def __init__(self, samples: Iterable[Sample], owner: object) -> None:
        """`owner` is what error messages call the whole."""
        self._samples, self._owner = list(samples), owner
        self._exact = {os.fspath(sample.path): sample for sample in self._samples}
        self._exact |= {sample.name + sample.path.suffix: sample for sample in self._samples}
        self._exact |= {sample.name: sample for sample in self._samples}

    @cached_property
    def _index(self) -> NameIndex[Sample]:
        return NameIndex(self._samples, path_of=lambda sample: sample.name + sample.path.suffix)

    def matches(self, name: str) -> list[Sample]:
        """An image's own name or path means that image, whatever else it could mean. A folder must be the image's."""
        if name in self._exact:
            return [self._exact[name]]
        name = name.strip().strip('"')
        folder = _folded(name).parent.name
        return [each for each in self._index.matches(name) if folder in ("", _folded(each.path.parent.name).name)]

    def one(self, name: str | os.PathLike[str]) -> Sample:
        if not isinstance(name, str | os.PathLike):
            raise BoxsegError(f"an image is given by its name or its file, not by {name!r}")
        found = self.matches(text := os.fspath(name))
        if len(found) > 1:
            raise BoxsegError(f"{text!r} could be {found[0].name} or {found[1].name}")
        if not found:
            example = f", whose first is {self._samples[0].name}" if self._samples else ""
            raise BoxsegError(f"{text!r} is no image of {self._owner}{example}")
        return found[0]
