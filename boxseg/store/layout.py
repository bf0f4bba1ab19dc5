"""The files of a label folder, and its manifest."""

from pathlib import Path
from typing import Any, Literal

from boxseg.io.files import MARKER, read_json, require_version, write_json
from boxseg.structures.errors import BoxsegError

FORMAT_VERSION = 2
DATABASE = "masks.sqlite"
INSTANCES, PANOPTIC = "instances.json", "panoptic.json"
PARTS = ".parts"
"""The folder in which a job's workers leave each image's result until the job ends."""

Manifest = dict[str, Any]
Kind = Literal["objects", "class maps", "partitions"]
"""What a folder holds: a mask for each box, a semantic model's output, or that of `panoptic`."""


def view_path(folder: Path, file: str, name: str) -> Path:
    """An image's PNG; `file` is `semantic` or `panoptic`."""
    return folder / f"{file}/{name}.png"


def semantic_path(folder: Path, name: str) -> Path:
    return view_path(folder, "semantic", name)


def overlay_path(folder: Path, name: str) -> Path:
    return folder / f"overlays/{name}.jpg"


def kind_of(method: str, settings: dict[str, Any]) -> Kind:
    if method == "panoptic":
        return "partitions"
    return "class maps" if method == "predict" and "crf" in settings else "objects"


def read_manifest(folder: Path) -> Manifest:
    path = folder / "manifest.json"
    if not path.is_file():
        raise BoxsegError(f"{folder}: not a label folder: it has no manifest.json")
    return require_version(path, read_json(path), FORMAT_VERSION, "the manifest of a boxseg label folder")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / "manifest.json", manifest, indent=1)


def begun_manifest(folder: Path) -> Manifest:
    """The manifest of a job's output folder, or nothing if no job has written one there."""
    return read_manifest(folder) if (folder / MARKER).exists() and (folder / "manifest.json").exists() else {}
