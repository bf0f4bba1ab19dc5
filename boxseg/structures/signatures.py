"""Checking arguments against a function's annotations, and reading them from text.

A signature is the only schema in boxseg: the commands, the generators and a user's own classes are all checked by it.
This file imports nothing heavy, because `boxseg --help` needs it.
"""

import builtins
import collections.abc
import dataclasses
import enum
import inspect
import json
import numbers
import os
import types
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

from boxseg.structures.errors import BoxsegError

TRUTHS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
_LISTS = (list, tuple, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Collection)
_MAPS = (dict, collections.abc.Mapping)
_PATHS = (os.PathLike, Path)
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "None"}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class _Unimported(type):
    """Stands in for a type that is imported under `TYPE_CHECKING` only. Any value fits it."""

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Unimported(name, (), {})

    def __getitem__(cls, _: object) -> type:
        return cls


class _Names(dict[str, Any]):
    def __missing__(self, name: str) -> type:
        return _Unimported(name, (), {})


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """`; did you mean X?`, or nothing if no choice is close to `word`."""
    return "".join(f"; did you mean {choice}?" for choice in get_close_matches(word, list(choices), 1))


def parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters of a function or a class, with their annotations as types and not as text.

    One that has no annotation is `Any`, unless its default is text, a number or a truth value.
    """
    function = inspect.unwrap(constructor(target))
    names = _Names(vars(builtins) | getattr(function, "__globals__", {}))
    found = {}
    for name, parameter in signature(target).parameters.items():
        if parameter.kind not in _VARIADIC:
            found[name] = parameter.replace(annotation=_type_of(parameter, names))
    return found


def _type_of(parameter: inspect.Parameter, names: _Names) -> Any:
    kind = parameter.annotation
    if kind is parameter.empty:
        return {bool: bool, str: str, int: int | float, float: int | float}.get(type(parameter.default), Any)
    try:
        while isinstance(kind, str):  # an annotation is code of the function's own module
            kind = eval(kind, {}, names)
        return Union[kind, None] if parameter.default is None else kind  # noqa: UP007 - not all support `|`
    except (AttributeError, SyntaxError, TypeError):  # an annotation that is a remark, and no type
        return Any


def constructor(target: Callable[..., Any]) -> Callable[..., Any]:
    """The function that takes the arguments of a call of `target`."""
    return target.__init__ if isinstance(target, type) else target  # type: ignore[misc]


def signature(target: Callable[..., Any]) -> inspect.Signature:
    """That of a function, or of a class's `__init__` without `self`."""
    if not isinstance(target, type):
        return inspect.signature(target)
    if constructor(target) is object.__init__:
        return inspect.Signature()
    return inspect.signature(types.MethodType(constructor(target), target))


def takes(target: Callable[..., Any], name: str) -> bool:
    """Whether `target` has a parameter of that name, or `**kwargs`."""
    own = signature(target).parameters
    return name in own or any(each.kind is each.VAR_KEYWORD for each in own.values())


def alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union; or else the type alone."""
    return get_args(kind) if get_origin(kind) in (Union, types.UnionType) else (kind,)


def _base(kind: Any) -> Any:
    return get_origin(kind) or kind


def is_path(kind: Any) -> bool:
    return _base(kind) in _PATHS


def is_list(kind: Any) -> bool:
    return _base(kind) in _LISTS


def is_map(kind: Any) -> bool:
    return _base(kind) in _MAPS


def item_type(kind: Any) -> Any:
    """That of a list's items."""
    return next(iter(get_args(kind)), Any)


def is_textual(kind: Any) -> bool:
    """Whether a value of this type can be written on a command line."""
    return any(
        is_textual(item_type(each))
        if is_list(each)
        else is_path(each) or _base(each) in (bool, int, float, str, Literal)
        for each in alternatives(kind)
    )


def in_words(kind: Any) -> str:
    """A type as an error message names it, such as `a whole number or None`."""
    members = alternatives(kind)
    if len(members) > 1:
        implied = [str] * any(map(is_path, members)) + [int] * (float in members)
        return " or ".join(in_words(each) for each in members if each not in implied)
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(str, get_args(kind)))
    if is_list(kind):
        return "a list" + ("" if item_type(kind) is Any else f" (each {in_words(item_type(kind))})")
    if is_path(kind) or is_map(kind):
        return "a path" if is_path(kind) else "a dict"
    return _WORDS.get(kind) or f"a {getattr(_base(kind), '__name__', kind)}"


def fitted(value: Any, kind: Any) -> Any:
    """`value` as the type `kind`; numpy's numbers become Python's. Raises `ValueError` if it is of another type."""
    if len(members := alternatives(kind)) > 1:
        for member in sorted(members, key=lambda member: isinstance(member, _Unimported)):
            with suppress(ValueError):
                return fitted(value, member)
        raise ValueError(value)
    plain = value.tolist() if type(value).__module__ == "numpy" else value
    if kind in (bool, int, float):
        fits = isinstance(plain, numbers.Real if kind is float else numbers.Integral)
        if fits and (plain in (0, 1) if kind is bool else not isinstance(plain, bool)):
            return bool(plain) if kind is bool else plain
    elif get_origin(kind) is Literal:
        if isinstance(plain, str | int | None) and plain in get_args(kind):
            return plain
    elif kind is str or is_path(kind):
        if isinstance(plain, str if kind is str else str | os.PathLike) and "\0" not in str(os.fspath(plain)):
            return Path(plain) if kind is Path else plain
    elif is_list(kind):
        if isinstance(plain, list | tuple | range):
            is_uniform = _base(kind) is not tuple or Ellipsis in get_args(kind) or not get_args(kind)
            kinds = [item_type(kind)] * len(plain) if is_uniform else get_args(kind)
            items = [fitted(*pair) for pair in zip(plain, kinds, strict=True)]
            return tuple(items) if _base(kind) is tuple or isinstance(plain, tuple) else items
    elif is_map(kind):
        if isinstance(value, Mapping) and (item_type(kind) is not str or all(isinstance(key, str) for key in value)):
            return value
    elif _is_instance(value, kind):
        return value
    raise ValueError(value)


def _is_instance(value: Any, kind: Any) -> bool:
    if isinstance(kind, _Unimported):
        return True
    try:
        return isinstance(value, _base(kind))
    except TypeError:  # `Any`, a type variable or a protocol, which say nothing that can be checked
        return True


def from_text(text: str, kind: Any) -> Any:
    """The value of the type `kind` that `text` spells: `0.4`, `10%`, `true`, `null`, or a list as `1,2` or `[1, 2]`.

    Where the type allows both, a number comes before text, and text before a list. Raises `ValueError`.
    """
    if len(members := alternatives(kind)) > 1:
        if type(None) in members and str not in members and text.lower() in ("null", "none"):
            return None
        for member in sorted(members, key=lambda member: (member not in (int, float), is_list(member))):
            if member is not type(None) and not isinstance(member, _Unimported):
                with suppress(ValueError):
                    return from_text(text, member)
        return fitted(text, kind)
    if kind is bool and text.lower() in TRUTHS:
        return TRUTHS[text.lower()]
    if kind is int:
        return int(text)
    if kind is float:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if is_list(kind) and not text.startswith("["):
        return fitted([from_text(word, item_type(kind)) for word in text.split(",")], kind)
    if get_origin(kind) is Literal:
        return fitted({str(choice): choice for choice in get_args(kind)}.get(text, text), kind)
    if isinstance(kind, enum.EnumMeta):
        return kind.__members__.get(text) or kind(text)
    if kind is Any or is_list(kind) or is_map(kind):
        with suppress(ValueError):
            return fitted(json.loads(text), kind)
    return fitted(text, kind)


def nested(options: Mapping[str, Any]) -> dict[str, Any]:
    """`{"energy.colour": 1}` becomes `{"energy": {"colour": 1}}`."""
    tree: dict[str, Any] = {}
    for key, value in options.items():
        name, dot, rest = key.partition(".")
        if dot and not isinstance(tree.get(name, {}), Mapping):
            raise BoxsegError(f"give {name} or {key}, not both")
        tree[name] = {**tree.get(name, {}), rest: value} if dot else value
    return tree


def checked_options(target: Callable[..., Any], options: Mapping[str, Any], title: str) -> dict[str, Any]:
    """The keyword arguments for `target`, which messages call `title`.

    Text becomes the annotated type. A dataclass may be given by its fields, as a dict or by dotted names.
    """
    own, arguments = parameters(target), {}
    for name, value in nested(options).items():
        if not takes(target, name):
            known = f"its arguments are {', '.join(own)}" if own else "it has none"
            raise BoxsegError(f"{title} takes no argument {name}; {known}{did_you_mean(name, own)}")
        kind = own[name].annotation if name in own else Any
        record = next((each for each in alternatives(kind) if dataclasses.is_dataclass(each)), None)
        try:
            if isinstance(record, type) and isinstance(value, Mapping):
                arguments[name] = record(**checked_options(record, value, f"{title}'s {name}"))
            else:
                arguments[name] = from_text(value, kind) if isinstance(value, str) else fitted(value, kind)
        except ValueError:
            raise wrong_type(f"{title}'s {name}", value, kind) from None
    if missing := [name for name, each in own.items() if each.default is each.empty and name not in arguments]:
        raise BoxsegError(f"{title} needs the argument {missing[0]}")
    return arguments


def wrong_type(what: str, value: Any, kind: Any) -> BoxsegError:
    members = alternatives(kind)
    choices = [str(choice) for each in members if get_origin(each) is Literal for choice in get_args(each)]
    hint = did_you_mean(value, choices) if isinstance(value, str) else ""
    return BoxsegError(f"{what} must be {in_words(kind)}, not {shortened(value)}{hint}")


def shortened(value: Any) -> str:
    """A value as an error message quotes it."""
    text = repr(value)
    return text if len(text) <= 60 and "\n" not in text else f"this {type(value).__name__}"
