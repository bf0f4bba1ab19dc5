"""Finding the image that an annotation names."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from boxseg.datamodules.formats.listing import Problems, Request
from boxseg.io.files import is_ours, relative_name
from boxseg.io.images import list_files
from boxseg.structures.catalogue import NameIndex
from boxseg.structures.errors import BoxsegError, ImageError

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
"""Label Studio puts it before the name of an uploaded file."""
IMAGE_FOLDERS = ("images", "JPEGImages", "Images")
_SPLITS = ("train", "val", "valid", "test")
_MASKS = ("masks", "labels", "semantic", "SegmentationClass", "SegmentationObject")


class ImageFinder:
    """Finds images below `root`, also from paths written on another machine or without an extension."""

    def __init__(self, root: Path, skip: tuple[str, ...] = (), strict: bool = False) -> None:
        """`skip` names folders in `root` that are not searched. If `strict`, only the folder as written is."""
        self.root, self._skipped, self._strict = root, tuple(f"{root / name}{os.sep}" for name in skip), strict

    @classmethod
    def among(cls, roots: Sequence[Path], names: Sequence[str], source: Path, problems: Problems) -> "ImageFinder":
        """For the first of `roots` that holds the named images: at their exact paths, or else anywhere below."""
        roots, probes = list(dict.fromkeys(roots)), names[:: max(1, len(names) // 50)]
        # Files of the same name among the masks or in another split are other pictures.
        mentioned = " ".join([source.parent.name, source.stem, *probes]).lower()
        others = [name for name in _SPLITS if name[:3] not in mentioned] if any(s in mentioned for s in _SPLITS) else []
        skip = (*_MASKS, *others, *(f"images/{name}" for name in others))
        for finder in (cls(root, strict=True) for root in roots if root.is_dir()):
            if not probes or any(map(finder._exact, probes)):
                return finder
        for finder in (cls(root, skip) for root in roots if root.is_dir()):
            for name in probes:
                if found := finder._similar(name):
                    problems.add("note", source, f"its images are found by their names, such as {name} as {found[0]}")
                    return finder
        places, example = ", ".join(map(str, roots)), names[0] if names else "any"
        raise BoxsegError(f"{source}: its images, such as {example}, are not in {places}; give --images DIR")

    @classmethod
    def near(cls, request: Request, places: Sequence[Path], names: Sequence[str]) -> "ImageFinder":
        """For `--images`, or else the format's usual `places`, or else an image folder beside the annotations' one."""
        if request.images:
            return cls.among([request.images], names, request.path, request.problems)
        outer = (
            request.path.parents[1] if request.path.is_file() and len(request.path.parents) > 1 else request.path.parent
        )
        beside = [
            folder for folder in map(outer.joinpath, IMAGE_FOLDERS) if folder.is_dir() and not is_ours(folder, outer)
        ]
        try:
            return cls.among(places, names, request.path, request.problems)
        except BoxsegError:
            find = cls.among([*places, *beside], names, request.path, request.problems)
        request.problems.add("note", request.path, f"its images are found in {find.root}")
        return find

    @cached_property
    def files(self) -> list[Path]:
        return [path for path in list_files(self.root) if not str(path).startswith(self._skipped)]

    @cached_property
    def _index(self) -> NameIndex[Path]:
        return NameIndex(self.files, path_of=lambda path: relative_name(path, self.root))

    def _exact(self, name: str) -> list[Path]:
        path = os.path.normpath(os.path.join(self.root, name.replace("\\", "/")))  # noqa: PTH118
        return [Path(path)] if os.path.isfile(path) else []  # noqa: PTH113 - Path raises on overlong names

    def _similar(self, name: str) -> list[Path]:
        folder, slash, file = name.replace("\\", "/").rpartition("/")
        as_uploaded = folder + slash + UPLOAD_PREFIX.sub("", file)
        return self._index.matches(name, self._strict) or self._index.matches(as_uploaded, self._strict)

    def __call__(self, name: str) -> Path:
        found = self._exact(name) or self._similar(name)
        if not found:
            raise ImageError(f"the image {name} is not in {self.root}")
        if len(found) > 1:
            raise BoxsegError(f"the image {name} could be {found[0]} or {found[1]}")
        return found[0]
