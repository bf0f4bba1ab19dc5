"""The results that a label folder keeps for images or label files that are away, until they come back."""

from pathlib import Path

from boxseg.store.label_folder import overlay_path, panoptic_path, part_path, semantic_path
from boxseg.structures.digests import digest

# The record is shelved last and comes back last, so a job that is killed between two files loses none.
_FILES = {
    "semantic.png": semantic_path,
    "panoptic.png": panoptic_path,
    "overlay.jpg": overlay_path,
    "part.json": part_path,
}


def _place(folder: Path, name: str, fingerprint: str) -> Path:
    return folder / ".parts" / "away" / digest(name, fingerprint)


def _move(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)


def shelve(folder: Path, name: str, fingerprint: str) -> None:
    """Take an image's result out of the folder's documented files. `fingerprint` is that of its inputs."""
    for kept, path in _FILES.items():
        _move(path(folder, name), _place(folder, name, fingerprint) / kept)


def is_shelved(folder: Path, name: str, fingerprint: str) -> bool:
    return (_place(folder, name, fingerprint) / "part.json").exists()


def unshelve(folder: Path, name: str, fingerprint: str) -> None:
    for kept, path in _FILES.items():
        _move(_place(folder, name, fingerprint) / kept, path(folder, name))
    _place(folder, name, fingerprint).rmdir()
