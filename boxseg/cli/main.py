"""The `boxseg` program."""

import argparse
import ctypes
import gc
import io
import json
import logging
import os
import platform
import signal
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

import boxseg
from boxseg.cli.commands import COMMANDS, OPTIONS

_UNDOTTED_SETTINGS = {
    "train": ("--task", "--plain", "--boundaries", "--warm_start", "--validation_labels"),
    "panoptic": ("--threshold",),
}
"""The commands that take any setting as an option, and their settings that have no dot and no option of their own."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("boxseg", description="Masks and trained segmenters from bounding boxes.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (purpose, options) in COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        for option in options.split():
            if option.startswith("-"):
                command.add_argument(option.rstrip("?"), **OPTIONS[option])
            else:
                command.add_argument(metavar=option.rstrip("."), **OPTIONS[option])
    return parser


def _parse(argv: Sequence[str]) -> dict[str, Any]:
    parser, words, rest, settings = _parser(), iter(argv), [], {}
    for word in words:
        key, equals, value = word.partition("=")
        if (
            argv[0] in _UNDOTTED_SETTINGS
            and key.startswith("--")
            and ("." in key or key in _UNDOTTED_SETTINGS[argv[0]])
        ):
            settings[key[2:]] = value if equals else next(words, None) or parser.error(f"{key} needs a value")
        elif word == "--levels":  # argparse would take a negative level for an option
            rest.append(f"{word}={next(words, '')}")
        else:
            rest.append(word)
    arguments, unknown = parser.parse_known_args(rest)
    if unknown:
        close = get_close_matches(
            unknown[0].partition("=")[0], COMMANDS[arguments.command][1].replace("?", "").split(), 1
        )
        parser.error(f"{arguments.command} does not take {unknown[0]}" + "".join(f"; did you mean {c}?" for c in close))
    return vars(arguments) | ({"settings": settings} if settings else {})


def main(argv: Sequence[str]) -> int:
    """Returns 0; 1 if the job was done but some input had to be left out; 2 for bad input; 130 if interrupted."""
    arguments = _parse(argv)
    command, as_json = arguments.pop("command"), arguments.pop("json", False)
    log, handler = logging.getLogger("boxseg"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        result = getattr(boxseg, command)(**arguments)
    except (boxseg.BoxsegError, OSError) as error:
        print(f"boxseg: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("boxseg: stopped; the same command goes on from here", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(result.as_dict(), indent=1) if as_json else result)
    found = {problem.severity for problem in getattr(result, "problems", ())}
    return 2 if "error" in found else int("image skipped" in found or (command == "check" and "box left out" in found))


def _keep_freed_memory() -> None:
    """glibc hands large freed blocks back to the kernel, so every layer's output would fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)


def run() -> NoReturn:
    _keep_freed_memory()
    gc.set_threshold(50_000)  # imports and annotations make millions of objects that all stay
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main(sys.argv[1:])
    gc.freeze()  # or the interpreter would go through them all again as it ends
    sys.exit(status)
