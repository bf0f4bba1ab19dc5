"""Listing the settings of a recipe, for `--help` and the manual. A field's docstring is its description."""

import ast
import dataclasses
import inspect
import json
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from boxseg.structures.signatures import parameters


class Setting(NamedTuple):
    key: str
    """With dots, such as `optimiser.lr`."""
    kind: Any
    default: Any
    description: str


def as_text(value: Any) -> str:
    """A value as a recipe or a command line spells it."""
    return value if isinstance(value, str) else json.dumps(value)


def _descriptions(record: type) -> dict[str, str]:
    """The text that follows each field in a dataclass's source."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(record))).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(str(after.value.value).split())
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
    }


def settings_of(record: type, prefix: str = "") -> Iterator[Setting]:
    """Each field of a dataclass in which all have defaults. One that is a dataclass itself gives its own fields."""
    descriptions, defaults = _descriptions(record), record()
    for name, parameter in parameters(record).items():
        default = getattr(defaults, name)
        if dataclasses.is_dataclass(default):
            yield from settings_of(type(default), f"{prefix}{name}.")
        else:
            yield Setting(prefix + name, parameter.annotation, default, descriptions.get(name, ""))
