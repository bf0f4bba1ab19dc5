"""The generators by name. Each is imported when it is asked for."""

from difflib import get_close_matches

from boxseg.core.errors import BoxsegError
from boxseg.core.plugins import load_class
from boxseg.labelgen.base import Generator, Options
from boxseg.labelgen.consensus import Consensus

GENERATORS = {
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


def create_generator(method: str, options: Options) -> Generator:
    if not is_method(method):
        raise unknown_method(method)
    if method not in GENERATORS:
        return Consensus({name: create_generator(name, options) for name in members(method)})
    generator: Generator = load_class("boxseg.labelgen", GENERATORS[method])(options)
    return generator
