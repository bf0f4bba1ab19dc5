"""PASCAL VOC, and folders of XML files in its manner."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import (
    ClassNames,
    Entry,
    Listing,
    Request,
    corners_of,
    number,
    stated_shape,
    turned,
)
from boxseg.io.files import MARKER, read_lines, read_xml
from boxseg.io.images import list_files, open_image
from boxseg.structures.class_lists import VOC
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.records import Box, Corners, class_key
from boxseg.structures.splits import is_held_out, role, split_name
from boxseg.structures.suffixes import SUFFIXES

IGNORED_LINE = "ignored:224,224,192::"
"""In `labelmap.txt`, the colour of ignore, which is no class."""
_RANKS = ("trainval", "train", "val", "test")
_IMAGE_FOLDERS = ("JPEGImages", "images", "Images")
_MASK_FOLDERS = ("SegmentationClass", "SegmentationObject")


def _subfolder(root: Path, *names: str) -> Path:
    return next((root / name for name in names if (root / name).is_dir() and not (root / name / MARKER).exists()), root)


def _annotation_folder(root: Path) -> Path:
    return _subfolder(root, "Annotations", "annotations")


def recognises(path: Path) -> bool:
    if not path.is_dir() or any((path / name).is_file() for name in ("data.yaml", "dataset.yaml")):
        return (path / "Annotations").is_dir()
    has_photos = (path / "JPEGImages").is_dir() and not (path / "labels").is_dir()  # with labels, it is Darknet's
    return has_photos or bool(list_files(_annotation_folder(path), {".xml"}))


def splits(root: Path) -> dict[str, Path]:
    """Split names to their list files. Segmentation's lists come before Main's."""
    found = {}
    for group in ("Main", "Segmentation"):
        for file in sorted((root / "ImageSets" / group).glob("[!.]*.txt")):
            found[file.stem.lower()] = found[f"{group}/{file.stem}".lower()] = file
    for name, file in list(found.items()):
        found.setdefault(split_name(name), file)
    return found


def _own_splits(root: Path, names: list[str]) -> dict[str, str]:
    """Each image's split. A test list has the last word; then Segmentation's lists, in which `val` beats `train`."""
    lists = [file for key, file in splits(root).items() if "/" in key and split_name(file.stem) in _RANKS]

    def weight(file: Path) -> tuple[bool, bool, bool, int]:
        name = split_name(file.stem)
        return name == "test", name != "trainval", file.parent.name != "Main", _RANKS.index(name)

    lists.sort(key=weight)
    return {name: str(role(file.stem)) for file in lists for name in _listed(file, names)}


def read(request: Request) -> Listing:
    root, split, images, problems = request.path, request.split, request.images, request.problems
    folder = _annotation_folder(root)
    find = ImageFinder(images or _subfolder(root, *_IMAGE_FOLDERS), skip=_MASK_FOLDERS)
    files = {path.relative_to(folder).with_suffix("").as_posix(): path for path in list_files(folder, {".xml"})}
    names, selection = list(files), "all images"
    if split is not None:
        names, selection = _listed(splits(root)[split], names), splits(root)[split].relative_to(root).as_posix()
    split_of = _own_splits(root, list(files))
    entries, written, from_cvat = [], [], (root / "labelmap.txt").is_file()
    for name in names:
        with problems.at(files.get(name, selection)):
            if name in files:
                entry, classes = _entry(files[name], name, find)
            else:
                entry, classes = Entry(find(name), selection, annotated=False), []
            entry.class_mask, entry.object_mask = (
                path if (path := root / kind / f"{name}.png").is_file() else None for kind in _MASK_FOLDERS
            )
            if from_cvat and entry.class_mask and _has_colours(entry.class_mask):
                problems.add(
                    "note", entry.class_mask, "holds colours and not indices, so it is not used as a true mask"
                )
                entry.class_mask = entry.object_mask = None
            entry.split = role(split) if is_held_out(split) else split_of.get(name)
            entries.append(entry)
            written.append(classes)
    lookup = _classes(root, [name for classes in written for name in classes], set(files) - set(names), files)
    seen, usable = {entry.path for entry in entries}, []
    for entry, classes in zip(entries, written, strict=True):
        with problems.at(entry.origin):
            boxes = [replace(box, label=lookup[name]) for box, name in zip(entry.boxes, classes, strict=True)]
            usable.append(replace(entry, boxes=boxes))
    if split is None:
        others = (path for path in find.files if path not in seen)
        usable += [Entry(path, str(folder), annotated=False, split=split_of.get(path.stem)) for path in others]
    return Listing(find.root, lookup.classes, usable, str(folder / "*.xml"), selection)


def _has_colours(mask: Path) -> bool:
    with open_image(mask) as image:
        return len(image.getbands()) > 2


def _listed(source: Path, names: list[str]) -> list[str]:
    """The images in a list file, as the annotation files `names` spell them."""
    # Main's lists for one class end each line with 1, 0 or -1; -1 means that the class is absent.
    known = set(names)
    rows = [(line, "") if line in known else (*line.rsplit(maxsplit=1), "")[:2] for line in read_lines(source)]
    chosen = [name if flag in ("", "0", "1") else f"{name} {flag}" for name, flag in rows if flag != "-1"]
    chosen = [name if name in known or Path(name).stem not in known else Path(name).stem for name in chosen]
    return list(dict.fromkeys(chosen))


def _parse(file: Path) -> ElementTree.Element:
    document = read_xml(file)
    if document.tag != "annotation":
        raise BoxsegError(f"not a VOC annotation: it starts with <{document.tag}>, not <annotation>")
    return document


def _text(element: ElementTree.Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _boxes(element: ElementTree.Element, which: str) -> Iterator[Corners]:
    """An object's boxes. Some tools put several in one object, and roLabelImg writes a turned one."""

    def values(box: ElementTree.Element, *tags: str) -> list[float]:
        return [number(_text(box, tag), f"<{tag}> of {which}") for tag in tags]

    if (box := element.find("robndbox")) is not None:
        *numbers, radians = values(box, "cx", "cy", "w", "h", "angle")
        yield turned(corners_of("centre", *numbers), math.degrees(radians))
        return
    for box in element.findall("bndbox") or [ElementTree.Element("bndbox")]:
        x0, y0, x1, y1 = values(box, "xmin", "ymin", "xmax", "ymax")
        # 1-based and inclusive: whichever corner is the near one loses 1.
        corners = x0 - (x0 <= x1), y0 - (y0 <= y1), x1 - (x0 > x1), y1 - (y0 > y1)
        for attribute in element.iterfind("attributes/attribute[name='rotation']"):  # CVAT's
            corners = turned(corners, number(_text(attribute, "value"), f"the rotation of {which}"))
        yield corners


def _entry(file: Path, name: str, find: ImageFinder) -> tuple[Entry, list[str]]:
    """The image's entry, and the class names of its boxes."""
    document = _parse(file)
    boxes, classes = [], []
    for value, element in enumerate(document.iterfind(".//object"), 1):
        if not _text(element, "name"):
            raise BoxsegError(f"object {value} has no <name>")
        for corners in _boxes(element, f"object {value}"):
            boxes.append(Box(corners, 0, difficult=_text(element, "difficult").lower() in ("1", "true"), truth=value))
            classes.append(_text(element, "name"))
    # The XML's own name comes first, since <filename> is often stale. That may still tell two namesakes apart.
    written = _text(document, "filename").replace("\\", "/").rpartition("/")[2]
    suffix = Path(written).suffix if Path(written).stem == file.stem else ""
    try:
        path = find(name + suffix if suffix.lower() in SUFFIXES else name)
    except ImageError:
        path = find(_text(document, "filename") or name)
    shape = stated_shape(_text(document, "size/height"), _text(document, "size/width"))
    return Entry(path, str(file), boxes, stated_shape=shape), classes


def _classes(root: Path, names: list[str], others: set[str], files: dict[str, Path]) -> ClassNames:
    """CVAT's label map, VOC's 20 or the names in use: the same list whatever the split."""
    if (root / "labelmap.txt").is_file():
        lines = [line for line in read_lines(root / "labelmap.txt") if not line.startswith("# ")]
        declared = [line.rsplit(":", 3)[0] for line in lines if line != IGNORED_LINE]
        # The first is CVAT's own, unless boxes have it too; then it comes last, to keep the indices.
        if declared[:1] == ["background"]:
            declared = declared[1:] + declared[:1] * ("background" in names and "background" not in declared[1:])
        return ClassNames(declared, declared=True)
    if set(names) != set(VOC.names):
        for other in sorted(others):
            with suppress(BoxsegError):  # a fault outside the split does not concern this job
                names += filter(None, (_text(item, "name") for item in _parse(files[other]).iterfind(".//object")))
    if {class_key(name) for name in names} <= set(VOC.names):
        return ClassNames(VOC.names, declared=True)
    return ClassNames(sorted(names), declared=False)
