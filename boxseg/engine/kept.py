"""Keeping loaded networks from one call to the next, so that a loop over images in memory loads them once."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from boxseg.labelgen.registry import Method, members
from boxseg.structures.registry import is_class_path

T = TypeVar("T")
_MOST = 6
_kept: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.RLock()


class _NotComparable(Exception):
    """An argument is an object, whose state may have changed unseen."""


def _last_change(path: str) -> int:
    """When a model's file, or one in its folder, was last written; 0 if the text names no file."""
    with suppress(OSError, ValueError):
        weights = [*Path(path).glob("*.safetensors")] or [Path(path)]
        return max(file.stat().st_mtime_ns for file in weights if file.is_file())
    return 0


def _key(value: Any) -> Hashable:
    """Changes when the value does, or when weights that it names are trained anew in the same place."""
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        changed = _last_change(text) if text else 0
        return (os.path.abspath(text), changed) if changed else text  # noqa: PTH100
    if isinstance(value, Mapping):
        return tuple((name, _key(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if value is None or isinstance(value, int | float):
        return type(value).__name__, value
    raise _NotComparable


def kept(load: Callable[..., T], *arguments: Any, method: Method | None = None) -> T:
    """`load(*arguments)`, or what one of the last few calls gave for the same arguments.

    Nothing is kept for a `method` of the user's own, since only that knows what its weights depend on.
    """
    try:
        key = load, _key(arguments)
    except _NotComparable:
        return load(*arguments)
    names = [method] if isinstance(method, str) else method if isinstance(method, list | tuple) else []
    if any(is_class_path(member) for name in names for member in members(name)):
        return load(*arguments)
    with _lock:
        if key not in _kept:
            _kept[key] = load(*arguments)
        _kept.move_to_end(key)
        if len(_kept) > _MOST:
            _kept.popitem(last=False)
        loaded: T = _kept[key]
        return loaded
