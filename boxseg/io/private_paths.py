"""Keeping this machine's folders, which often hold a user's name, out of the files that people share."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

_FOLDERS = re.compile(r"(?<!\S)(?:[A-Za-z]:[/\\]|/|\\\\)(?:[^/\\:]+[/\\])+")  # those of an absolute path


def last_name(path: str) -> str:
    """Of an absolute path; anything else, such as a name on the hub, stays."""
    is_absolute = path.startswith(("/", "~")) or PureWindowsPath(path).is_absolute()
    return PureWindowsPath(path).name if is_absolute else path


def without_paths(settings: Any) -> Any:
    """Nested settings, with each absolute path cut to its last name."""
    if isinstance(settings, dict):
        return {key: without_paths(value) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return [without_paths(value) for value in settings]
    return last_name(settings) if isinstance(settings, str) else settings


def without_folders(text: str, places: Iterable[Path]) -> str:
    """A message, with the paths in and beside the `places` made relative, and others cut to their last name."""
    folders = {folder for place in (*places, Path.home() / "any") for folder in place.parents if folder.name}
    for folder in sorted(map(str, folders), key=len, reverse=True):
        text = text.replace(folder + os.sep, "").replace(folder, ".")
    return _FOLDERS.sub("", text)
