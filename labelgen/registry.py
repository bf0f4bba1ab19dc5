"""The generators by name. Each is imported when it is asked for."""

from difflib import get_close_matches
from importlib import import_module

from boxseg.core.errors import BoxsegError
from boxseg.labelgen.base import Generator, Options

GENERATORS = {
    "grabcut+": "grabcut_plus.GrabCutPlus",
    "box": "box.FilledBox",
    "ellipse": "ellipse.Ellipse",
    "grabcut": "grabcut.GrabCut",
}


def is_method(method: str) -> bool:
    return method in GENERATORS


def unknown_method(method: str) -> BoxsegError:
    hint = "".join(f" Did you mean {name}?" for name in get_close_matches(method, GENERATORS, 1))
    return BoxsegError(f"there is no method {method!r}; the methods are {', '.join(GENERATORS)}.{hint}")


def create_generator(method: str, options: Options) -> Generator:
    if not is_method(method):
        raise unknown_method(method)
    module, name = GENERATORS[method].split(".")
    generator: Generator = getattr(import_module(f"boxseg.labelgen.{module}"), name)(options)
    return generator
