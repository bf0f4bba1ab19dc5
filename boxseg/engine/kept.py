"""Keeping loaded networks from one call to the next, so that a loop over images in memory loads them once."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from boxseg.labelgen.base import Generator

T = TypeVar("T")
_MOST = 6
_kept: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.RLock()


class _Same:
    """Equal only to another that holds the very same object, which it keeps alive so that its id stays its own."""

    def __init__(self, held: object) -> None:
        self.held = held

    def __hash__(self) -> int:
        return id(self.held)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.held is self.held


def _last_change(path: str) -> int:
    """When a model's file, or one in its folder, was last written; 0 if the text names no file."""
    with suppress(OSError, ValueError):
        weights = [*Path(path).glob("*.safetensors")] or [Path(path)]
        return max(file.stat().st_mtime_ns for file in weights if file.is_file())
    return 0


def _key(value: Any, by_content: bool = True) -> Hashable:
    """Changes when the value does, or when weights that it names are trained anew in the same place."""
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        changed = _last_change(text) if text else 0
        return (os.path.abspath(text), changed) if changed else text  # noqa: PTH100
    if isinstance(value, Generator):  # its copy shares the lists and dicts that it holds, so their content is no matter
        return _Same(value), tuple((name, _key(item, by_content=False)) for name, item in vars(value).items())
    if by_content and isinstance(value, Mapping):
        return tuple((name, _key(item)) for name, item in value.items())
    if by_content and isinstance(value, list | tuple):
        return tuple(map(_key, value))
    try:
        hash(value)
    except TypeError:
        return _Same(value)
    return type(value).__name__, value


def kept(load: Callable[..., T], *arguments: Any) -> T:
    """`load(*arguments)`, or what one of the last few calls gave for the same arguments."""
    key = load, _key(arguments)
    with _lock:
        if key not in _kept:
            _kept[key] = load(*arguments)
        _kept.move_to_end(key)
        if len(_kept) > _MOST:
            _kept.popitem(last=False)
        loaded: T = _kept[key]
        return loaded
