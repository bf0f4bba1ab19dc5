"""The generators by name, and making one from a name, a class path or an object."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from boxseg.labelgen.base import Generator
from boxseg.labelgen.checked import CheckedGenerator
from boxseg.labelgen.consensus import Consensus
from boxseg.structures.errors import BoxsegError
from boxseg.structures.registry import Registry, is_class_path
from boxseg.structures.signatures import TRUTHS, did_you_mean, parameters, takes, wrong_type

DEFAULT_METHOD = "box-sam"
GENERATORS = Registry(
    "method",
    {
        "box-sam": "boxseg.labelgen.box_sam.BoxSam",
        "box-sam-fast": "boxseg.labelgen.box_sam.BoxSamFast",
        "grabcut+": "boxseg.labelgen.grabcut_plus.GrabCutPlus",
        "box": "boxseg.labelgen.box.FilledBox",
        "box-i": "boxseg.labelgen.box_inner.InnerBox",
        "ellipse": "boxseg.labelgen.ellipse.Ellipse",
        "grabcut": "boxseg.labelgen.grabcut.GrabCut",
        "grabcut+i": "boxseg.labelgen.grabcut_vote.GrabCutVote",
        "mcg": "boxseg.labelgen.mcg.Mcg",
        "sam": "boxseg.labelgen.sam.Sam",
        "box-net": "boxseg.labelgen.box_net.BoxNet",
    },
)
PAIRS = {"mg+": "grabcut+,mcg"}
"""Consensuses that have a name of their own."""
METHODS = (*GENERATORS, *PAIRS)

Member = str | Generator | type[Generator]
Method = Member | Sequence[Member]
"""A name, a class path, a class or an object; or two of them, as `A,B` or in a list, for their consensus."""
Options = Mapping[str, Any]


def members(method: str) -> list[str]:
    """The one or two methods that `method` is made of."""
    return [name.strip() for name in PAIRS.get(method, method).split(",")]


def is_method(method: str) -> bool:
    """Whether `method` is one of boxseg's own. Text from a manifest or a run's record may be used only if it is."""
    names = members(method)
    return len(set(names)) == len(names) <= 2 and all(name in METHODS for name in names)


def unknown_method(method: str) -> BoxsegError:
    return BoxsegError(
        f"there is no method {method!r}; use one of {', '.join(METHODS)}, the class path of a boxseg.Generator, "
        f"or two different ones as A,B{did_you_mean(method, METHODS)}"
    )


def _is_plain(options: Options) -> bool:
    """The option may still be text from the command line."""
    return TRUTHS.get(str(options.get("plain")).lower(), False)


def implied_method(options: Options) -> str:
    """The method where none is named: the one that the options are for, or else the default."""
    if _is_plain(options) or options.get("boundaries"):
        return "grabcut+"
    if model := options.get("model"):
        if not isinstance(model, str | os.PathLike):
            raise wrong_type("model", model, os.PathLike)
        from boxseg.models.prompted_file import PromptedModel

        try:
            return PromptedModel.read(model).card.architecture
        except BoxsegError as error:
            raise BoxsegError(f"{error}; if it is for sam or box-net, name that method too") from error
    return DEFAULT_METHOD


def create_generator(
    method: Method,
    options: Options | None = None,
    *,
    device: str | None = None,
    seed: int = 0,
    offered: Options | None = None,
) -> CheckedGenerator:
    """`describe_generator`, with the weights loaded on `device`."""
    return describe_generator(method, options, offered).set_up(device, seed)


def describe_generator(
    method: Method, options: Options | None = None, offered: Options | None = None
) -> CheckedGenerator:
    """The generator for a method, with its arguments checked and no weights loaded.

    Args:
        method: Which generator. A class path in it is imported, so it must come from the user, not from a file.
        options: Its constructor's arguments. In a consensus, each goes to the members that take it, and
            `sam.model` to that member alone.
        offered: Arguments that it gets only if it takes them.
    """
    options = dict(options or {})
    parts = _parts(method)
    names = [str(part) if str(part) in PAIRS else GENERATORS.name_of(part) for part in parts]
    name = method if isinstance(method, str) and is_method(method) else ",".join(names)
    if len(parts) == 2:
        shares = _shared_out(options, parts, name)
        pair = [describe_generator(part, share, offered) for part, share in zip(parts, shares, strict=True)]
        return CheckedGenerator(name, Consensus(*pair))
    (part,) = parts
    if "plain" in options and not _is_plain(options) and not _takes(part, "plain"):
        del options["plain"]
    if _is_plain(options) and _is_published_as_it_is(part):
        logging.getLogger("boxseg").warning("boxseg adds no terms to %s, so --plain changes nothing", name)
        del options["plain"]
    accepted = {key: value for key, value in (offered or {}).items() if value and _takes(part, key)}
    return CheckedGenerator(name, GENERATORS.create(part, accepted | options))


def _parts(method: Method) -> list[Member]:
    """The one generator that `method` stands for, or the two members of its consensus."""
    if not isinstance(method, str | Sequence):
        return [method]
    parts: list[Member] = [*members(method)] if isinstance(method, str) else [*method]
    names = [part for part in parts if isinstance(part, str)]
    for name in names:
        if name not in METHODS and not is_class_path(name):
            raise unknown_method(name)
    if len(parts) not in (1, 2) or len(set(names)) < len(names):
        raise unknown_method(str(method))
    return _parts(parts[0]) if len(parts) == 1 and not isinstance(method, str) else parts


def _is_published_as_it_is(member: Member) -> bool:
    """Whether it is a method from the literature that has no `plain` form, because it is plain already."""
    return member in GENERATORS and not str(member).startswith("box-sam") and not _takes(member, "plain")


def _takes(member: Member, option: str) -> bool:
    """Whether a member is still to be made, by a constructor that has this argument."""
    if isinstance(member, str) and member in PAIRS:
        return any(_takes(each, option) for each in members(member))
    found = GENERATORS.find(member)
    return isinstance(found, type) and takes(found, option.partition(".")[0])


def _shared_out(options: Options, pair: Sequence[Member], name: str) -> list[dict[str, Any]]:
    """The options of each member of a consensus."""
    shares: list[dict[str, Any]] = [{}, {}]
    prefixes = [f"{member}." for member in pair]
    for key, value in options.items():
        own_keys = {index: key.removeprefix(prefix) for index, prefix in enumerate(prefixes) if key.startswith(prefix)}
        own_keys = own_keys or {index: key for index, member in enumerate(pair) if _takes(member, key)}
        if not own_keys and key == "plain":
            own_keys = {0: key}  # that member then says that it has no use for it
        if not own_keys:
            classes = [GENERATORS.find(member) for member in pair if str(member) not in PAIRS]
            known = [argument for kind in classes if isinstance(kind, type) for argument in parameters(kind)]
            raise BoxsegError(f"{name} takes no argument {key}{did_you_mean(key, known)}")
        for index, own_key in own_keys.items():
            shares[index][own_key] = value
    return shares
