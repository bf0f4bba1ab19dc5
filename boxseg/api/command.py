"""What makes a function one of boxseg's public ones: its arguments are checked, and its docstring is its help.

The files in this folder import nothing heavy at their top, since `boxseg --help` reads them all.
"""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from boxseg.structures.errors import BoxsegError
from boxseg.structures.signatures import did_you_mean, fitted, parameters, takes, wrong_type

PathLike = str | os.PathLike[str]
Function = TypeVar("Function", bound=Callable[..., Any])

SHARED_ARGUMENTS = """
Args:
    split: The split to use, such as train or val.
    images: The folder of the images, if they are not in the usual place.
    format: The data's format, such as coco, voc or yolo, or the class path of a `Reader`. By default it is recognised.
    columns: What a table's columns hold, such as `file,x,y,w,h,class` or `class=species`.
    bands: The bands to show as red, green and blue, counted from 1. One band gives grey.
    levels: The values to show as black and as white, in images of more than 8 bits. By default they are measured.
    page: The page of a TIFF or the frame of a DICOM file, from 1.
    detections: A file of COCO results; or `input` for the input's own boxes, or `none`.
    detector: A transformers detector by name or folder, such as facebook/detr-resnet-50, or maskrcnn.
    min_score: Drop detections that score less. By default 0.5 for a detector, and otherwise 0.
    category_ids: What the detections' ids number: coco, coco80, voc, or names from 1. By default the input's classes.
    device: cpu, cuda, cuda:N or, for box-sam, mps. By default cuda, if there is one.
    devices: The number of GPUs, or of CPU processes.
    seed: The seed of all random choices.
"""
"""Arguments that mean the same in every function. A docstring need not describe them again."""
_ARGS = re.compile(r"^Args:\n((?: {4}.*(?:\n|$))+)", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}\**(\w+): .*(?:\n {5,}.*)*", re.MULTILINE)


def _argument_entries(docstring: str | None) -> dict[str, str]:
    """Each name in a docstring's `Args:`, with its lines as they are written."""
    section = _ARGS.search(inspect.cleandoc(docstring or ""))
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(section[1] if section else "")}


def described_arguments(docstring: str | None) -> dict[str, str]:
    """Each name in a docstring's `Args:`, with its description on one line."""
    return {name: " ".join(lines.partition(": ")[2].split()) for name, lines in _argument_entries(docstring).items()}


_SHARED_ENTRIES = _argument_entries(SHARED_ARGUMENTS)


def _with_shared_arguments(docstring: str | None, names: Iterable[str]) -> str:
    entries = _SHARED_ENTRIES | _argument_entries(docstring)
    section = "\n".join(["Args:", *(entries[name] for name in names if name in entries), ""])
    return _ARGS.sub(lambda _: section, inspect.cleandoc(docstring or ""))


def command(function: Function) -> Function:
    """Make a wrong name or type of an argument a `BoxsegError`, and complete the docstring's `Args:`."""
    signature = inspect.signature(function)
    typed_parameters = functools.cache(lambda: parameters(function))  # not before the first call, to import fast

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        own = typed_parameters()
        for name in kwargs:
            if name not in own and not takes(function, name):
                raise BoxsegError(f"{function.__name__} takes no argument {name}{did_you_mean(name, own)}")
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise BoxsegError(f"{function.__name__}: {error}") from None
        if type(bound.arguments.get("device")).__module__ == "torch":
            bound.arguments["device"] = str(bound.arguments["device"])
        for name in (name for name in own if name in bound.arguments):
            try:
                bound.arguments[name] = fitted(bound.arguments[name], own[name].annotation)
            except ValueError:
                raise wrong_type(f"{function.__name__}'s {name}", bound.arguments[name], own[name].annotation) from None
        return function(*bound.args, **bound.kwargs)

    checked.__doc__ = _with_shared_arguments(function.__doc__, signature.parameters)
    return cast(Function, checked)


def _is_unset(name: str, value: Any) -> bool:
    """Whether it is one of the options that `label` has for generators, at its default."""
    defaults = {"model": None, "boundaries": None, "proposals": None, "leaves": "watershed", "plain": False}
    return name in defaults and type(value) is type(defaults[name]) and value == defaults[name]


def generator_options(named: Mapping[str, Any], others: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A generator's arguments: `others`, and those of the `named` options that the user has set."""
    given = {name: value for name, value in named.items() if not _is_unset(name, value)}
    if twice := sorted(given.keys() & (others or {}).keys()):
        raise BoxsegError(f"the method's {twice[0]} is given twice")
    return given | dict(others or {})
