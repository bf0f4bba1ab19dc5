"""The table of formats, and telling which of them a path is in."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from boxseg.datamodules.formats import (
    bsds,
    coco,
    cvat,
    hugging_face,
    json_lists,
    keras_text,
    labelme,
    megadetector,
    named_rows,
    nyu,
    plain,
    sbd,
    table,
    via,
    voc,
    yolo,
)
from boxseg.datamodules.formats.bundle import Bundle
from boxseg.datamodules.formats.listing import Format
from boxseg.datamodules.formats.reader import Reader
from boxseg.datamodules.formats.yolo_layout import NAME_FILES, config_file
from boxseg.io.files import MARKER, UNFINISHED, is_ours
from boxseg.io.images import list_files
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Reading
from boxseg.structures.registry import Registry
from boxseg.structures.signatures import shortened
from boxseg.structures.splits import ROLES, split_name


class Known(NamedTuple):
    """A format: what messages call it, its reader, and whether that uses `--columns`."""

    title: str
    reader: Format
    takes_columns: bool = False


def _roboflows(suffix: str) -> tuple[str, ...]:
    return f"_annotations*{suffix}", f"*/_annotations*{suffix}"


_COCO_PLACES = ("annotations.json", "result.json", "annotations/instances_*.json", *_roboflows(".json"))
FORMATS = Registry(
    "format",
    {
        "megadetector": Known("MegaDetector", megadetector),
        "via": Known("VIA", Bundle(via, ("via*.json", "*/via*.json")), takes_columns=True),
        "labelme": Known("LabelMe", labelme),
        "coco": Known("COCO", Bundle(coco, _COCO_PLACES), takes_columns=True),
        "cvat": Known("CVAT", Bundle(cvat, ("annotations.xml", "*.xml"), mark=rb"<annotations[\s>]")),
        "csv": Known("CSV", Bundle(table, _roboflows(".csv")), takes_columns=True),
        "huggingface": Known(
            "Hugging Face",
            Bundle(hugging_face, ("metadata.jsonl", "*/metadata.jsonl", "data/*/metadata.jsonl"), mark=rb'"objects"'),
            takes_columns=True,
        ),
        "keras": Known("Keras YOLO", Bundle(keras_text, _roboflows(".txt"))),
        "nyu": Known("NYU Depth v2", nyu),
        "bsds": Known("BSDS500", bsds),
        "sbd": Known("SBD", sbd),
        "kitti": Known("KITTI", named_rows.kitti),
        "dota": Known("DOTA", named_rows.dota),
        "voc": Known("VOC", voc),
        "yolo": Known("YOLO", yolo, takes_columns=True),
        "json-list": Known("Label Studio or CreateML", Bundle(json_lists, ("annotations.json", *_roboflows(".json")))),
        "images": Known("images", plain),
    },
)
"""By the name that `--format` takes. A file is in the first that recognises it; a folder may be in several."""
_ARCHIVES, _WORKBOOKS = (".zip", ".tar", ".gz", ".tgz", ".7z"), (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
_PARTS = {"images", "labels", "annotations", "jpegimages", *ROLES}  # the folders that lie within a data set


def _is_top(folder: Path) -> bool:
    """Whether a folder has what marks the top of a data set."""
    marks = (*NAME_FILES, "Annotations", "annotations", "annotations.xml", "result.json")
    return bool(config_file(folder)) or any((folder / name).exists() for name in marks)


def unwrapped(path: Path) -> Path:
    """The data set's own folder, where `path` is a folder above it, as unpacking an archive leaves one."""
    if not path.is_dir() or _is_top(path):
        return path
    folders = [
        each
        for each in sorted(path.iterdir())
        if each.is_dir() and not each.name.startswith((".", "__MACOSX")) and not is_ours(each, path)
    ]
    if any(split_name(folder.name) in _PARTS for folder in folders):
        return path
    inner = [unwrapped(folders[0])] if len(folders) == 1 else folders
    if not (tops := [folder for folder in inner if _is_top(folder)]):
        return path
    if len(tops) == 1 and all(image.is_relative_to(tops[0]) for image in list_files(path)):
        return tops[0]
    if described := [folder for folder in tops if config_file(folder) or (folder / "labels").is_dir()]:
        raise BoxsegError(f"{path}: holds the data set {described[0]} and other images; give the data set's own folder")
    return path


def _chosen(reading: Reading) -> Known:
    """The format that the user has named, or their own reader."""
    if reading.reader is None:
        known: Known = FORMATS.named(str(reading.format).lower())
        return known
    reader = FORMATS.create(reading.reader)
    if not isinstance(reader, Reader):
        raise BoxsegError(f"a format must be a name, a class path or a boxseg.Reader, not {shortened(reader)}")
    return Known(type(reader).__name__, reader)


def candidates(path: Path, reading: Reading) -> dict[str, Known]:
    """The formats that a path may be in, by name and the likeliest first; or only the one that the user has chosen."""
    if not path.exists():
        raise BoxsegError(f"{path}: no such file or folder")
    if (path / UNFINISHED).exists():
        raise BoxsegError(f"{path}: is incomplete; run the `convert` that writes it again to finish it")
    if (path / MARKER).exists() and (path / "manifest.json").exists():
        raise BoxsegError(f"{path}: is a label folder; give the data that it was made from, or its instances.json")
    if reading.format:
        if not (chosen := _chosen(reading)).reader.recognises(path):
            raise BoxsegError(f"{path}: has no labels in the format {reading.format}")
        return {reading.format: chosen}
    found = (name for name in FORMATS if FORMATS.named(name).reader.recognises(path))
    if path.is_dir():  # noqa: SIM108
        names = [name for name in found if name != "images"] or ["images"]
    else:
        names = list(islice(found, 1))
    if names:
        return {name: FORMATS.named(name) for name in names}
    if path.suffix.lower() in _ARCHIVES:
        raise BoxsegError(f"{path}: is an archive; unpack it and give the folder")
    if path.suffix.lower() in _WORKBOOKS:
        raise BoxsegError(f"{path}: is a workbook; save it as CSV")
    raise BoxsegError(f"{path}: is in none of the formats {', '.join(FORMATS)}")
