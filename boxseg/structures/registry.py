"""The registry: how generators, formats and networks are found by name, by class path, or taken as objects."""

import re
import sys
from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

from boxseg.structures.errors import BoxsegError
from boxseg.structures.signatures import checked_options, did_you_mean


def is_class_path(text: str) -> bool:
    """Whether `text` has the form `package.module.Class` or `package.module:Class`."""
    return bool(re.fullmatch(r"[^\W\d]\w*([.:][^\W\d]\w*)+", text))


def class_path(thing: Any) -> str:
    """`module.Class` of a class or of an object's class. A module or a function has its own name."""
    named = thing if hasattr(thing, "__name__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}" if hasattr(named, "__qualname__") else str(named.__name__)


def import_object(path: str) -> Any:
    """What a class path names. The current folder is searched too, after all installed packages.

    This runs code. So `path` must come from the user's own arguments or recipe, and never from a data set,
    a manifest or a model file.
    """
    if "" not in sys.path:  # it stays, since the module may import its neighbours later
        sys.path.append("")
    try:
        # With a colon, a module that fails to import says why, and is not taken for a missing attribute.
        return resolve_name(path if ":" in path else ":".join(path.rsplit(".", 1)))
    except (ImportError, AttributeError, ValueError) as error:
        raise BoxsegError(
            f"{path}: cannot be imported ({error}); a class path is module.Class, "
            "of a module that is installed or lies in the current folder"
        ) from error


class Registry:
    """Things of one kind by name. Each is imported when it is first asked for.

    Args:
        kind: What messages call such a thing.
        entries: For each name a class path, or the thing itself.

    Example:
        >>> shapes = Registry("shape", {"fraction": "fractions.Fraction"})
        >>> shapes.create("fraction"), shapes.find("decimal.Decimal").__name__
        (Fraction(0, 1), 'Decimal')
    """

    def __init__(self, kind: str, entries: Mapping[str, Any]) -> None:
        self.kind, self._entries = kind, dict(entries)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def named(self, name: str) -> Any:
        """The thing of that name. It takes no class path, so it is safe on text from a file."""
        if name not in self:
            raise self.unknown(name)
        entry = self._entries[name]
        return resolve_name(entry) if isinstance(entry, str) else entry

    def find(self, choice: Any) -> Any:
        """The thing that a name or a class path stands for. Anything but text is returned as it is."""
        if not isinstance(choice, str):
            return choice
        return import_object(choice) if choice not in self and is_class_path(choice) else self.named(choice)

    def create(self, choice: Any, options: Mapping[str, Any] | None = None) -> Any:
        """An object of the class that `choice` stands for, made with `options`. An object is returned as it is."""
        found = self.find(choice)
        if isinstance(found, type) or (isinstance(choice, str) and callable(found)):
            return found(**checked_options(found, options or {}, self.name_of(choice)))
        if options:
            raise BoxsegError(
                f"the {self.kind} is an object already, so give {next(iter(options))} to {class_path(found)} itself"
            )
        return found

    def name_of(self, choice: Any) -> str:
        """What messages and manifests call `choice`: its name here if it has one, and otherwise its class path."""
        if choice in self:
            return str(choice)
        path = class_path(self.find(choice))
        return next((name for name, entry in self._entries.items() if isinstance(entry, str) and entry == path), path)

    def unknown(self, name: object) -> BoxsegError:
        hint = did_you_mean(str(name), self)
        return BoxsegError(f"there is no {self.kind} {name!r}; use one of {', '.join(self)}, or a class path{hint}")
