"""Making the objects that a recipe names by `class_path` and `init_args`.

This imports code, so it is for the user's own recipe and arguments, and never for a model file or a data set.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from boxseg.structures.errors import BoxsegError
from boxseg.structures.registry import class_path, import_object

OBJECT = "object"
"""The key under which a run's `config.yaml` records that a setting was an object from Python."""


def class_and_arguments(choice: Mapping[str, Any], setting: str) -> tuple[Any, dict[str, Any]]:
    """The `class_path`, which Python may give as the class itself, and the `init_args`."""
    if OBJECT in choice:
        raise BoxsegError(
            f"{setting} was an object ({choice[OBJECT]}) when this recipe was written; "
            "pass it again, or name it by class_path and init_args"
        )
    arguments = choice.get("init_args") or {}
    if "class_path" not in choice or choice.keys() - {"class_path", "init_args"} or not isinstance(arguments, Mapping):
        raise BoxsegError(f"{setting} takes a class_path and a map of init_args, not {dict(choice)}")
    return choice["class_path"], dict(arguments)


def instantiate(value: Any, setting: str) -> Any:
    """`value`, with an object in place of each `class_path` in it, also within lists and `init_args`."""
    if isinstance(value, list | tuple):
        return type(value)(instantiate(each, setting) for each in value)
    if not isinstance(value, Mapping):
        return value
    if not value.keys() & {"class_path", "init_args", OBJECT}:
        return {key: instantiate(each, setting) for key, each in value.items()}
    make = factory(value, setting)
    try:
        return make()
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        raise BoxsegError(f"{setting}: {class_path(make.func)} cannot be made with these init_args: {error}") from error


def factory(choice: Mapping[str, Any], setting: str) -> partial[Any]:
    """The class that `choice` names, with its `init_args` filled in."""
    kind, arguments = class_and_arguments(choice, setting)
    kind = import_object(kind) if isinstance(kind, str) else instantiate(kind, setting)
    if not callable(kind):
        raise BoxsegError(f"{setting}: {choice['class_path']} is no class")
    return partial(kind, **instantiate(arguments, setting))


def component(choice: Any, setting: str) -> Any:
    """The object for a setting that takes nothing else. A bare class path may name a class, or a function to use."""
    if isinstance(choice, dict) and not choice.keys() & {"class_path", OBJECT}:
        raise BoxsegError(f"{setting} takes a class_path and a map of init_args, not {choice}")
    if isinstance(choice, str):
        choice = import_object(choice)
    return instantiate({"class_path": choice} if isinstance(choice, type) else choice, setting)
