"""The generators by name. Each is imported when it is asked for."""

from dataclasses import replace
from difflib import get_close_matches

from boxseg.labelgen.base import Generator, Options
from boxseg.labelgen.consensus import Consensus
from boxseg.structures.errors import BoxsegError
from boxseg.structures.plugins import load_class

DEFAULT_METHOD = "box-sam"
GENERATORS = {
    "box-sam": "box_sam.BoxSam",
    "box-sam-fast": "box_sam.BoxSamFast",
    "grabcut+": "grabcut_plus.GrabCutPlus",
    "box": "box.FilledBox",
    "box-i": "box_inner.InnerBox",
    "ellipse": "ellipse.Ellipse",
    "grabcut": "grabcut.GrabCut",
    "grabcut+i": "grabcut_vote.GrabCutVote",
    "mcg": "mcg.Mcg",
    "sam": "sam.Sam",
    "box-net": "box_net.BoxNet",
}
_PAIRS = {"mg+": "grabcut+,mcg"}
METHODS = (*GENERATORS, *_PAIRS)
_USED_BY = {
    "model": {"box-sam", "box-sam-fast", "sam", "box-net"},
    "proposals": {"mcg", "mg+"},
    "leaves": {"mcg", "mg+"},
    "boundaries": {"grabcut+", "grabcut+i", "mcg", "mg+"},
}


def members(method: str) -> list[str]:
    """The one or two methods that `method` is made of."""
    return [name.strip() for name in _PAIRS.get(method, method).split(",")]


def is_method(method: str) -> bool:
    names = members(method)
    return len(set(names)) == len(names) <= 2 and all(name in METHODS for name in names)


def unknown_method(method: str) -> BoxsegError:
    hint = "".join(f" Did you mean {name}?" for name in get_close_matches(method, METHODS, 1))
    return BoxsegError(
        f"there is no method {method!r}; use one of {', '.join(METHODS)}, or two different ones as A,B.{hint}"
    )


def implied_method(options: Options) -> str:
    """The method where none is named: the one that the options are for, or else the default."""
    if options.plain or options.boundaries:
        return "grabcut+"
    if options.model:
        from boxseg.models.prompted_file import PromptedModel

        try:
            return PromptedModel.read(options.model).card.architecture
        except BoxsegError as error:
            raise BoxsegError(f"{error}; if it is for sam or box-net, name that method too") from error
    return DEFAULT_METHOD


def check_options(method: str, options: Options) -> None:
    """Refuse an option that the method would pass over."""
    if options.plain and method in ("box-sam", "box-sam-fast"):
        raise BoxsegError(f"--plain is for the paper's methods; {method} would not use it")
    for option, users in _USED_BY.items():
        if getattr(options, option) != getattr(Options(), option) and not users & set(members(method)):
            raise BoxsegError(f"--{option} is for {', '.join(sorted(users))}; {method} would not use it")


def create_generator(method: str, options: Options) -> Generator:
    if not is_method(method):
        raise unknown_method(method)
    if method not in GENERATORS:
        return Consensus({name: create_generator(name, _share(options, name, method)) for name in members(method)})
    generator: Generator = load_class("boxseg.labelgen", GENERATORS[method])(options)
    return generator


def _share(options: Options, member: str, method: str) -> Options:
    """A member's options in a consensus. The model is for the member that it fits."""
    if not options.model or not member.startswith("box-sam"):
        return options
    is_anothers = {"sam", "box-net"} & set(members(method)) or implied_method(Options(model=options.model)) != member
    return replace(options, model=None) if is_anothers else options
