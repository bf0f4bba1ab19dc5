"""The `boxseg` program: parsing and printing.

Each command is the function of its name in `boxseg/api/`. Its signature gives the options, and its docstring the help.
"""

import argparse
import ctypes
import dataclasses
import gc
import inspect
import io
import json
import logging
import os
import platform
import re
import signal
import sys
import textwrap
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import Any, Literal, NoReturn, get_args, get_origin

import boxseg
from boxseg.api.command import described_arguments
from boxseg.structures.settings import Setting, as_text, settings_of
from boxseg.structures.signatures import (
    alternatives,
    did_you_mean,
    from_text,
    in_words,
    is_list,
    is_path,
    is_textual,
    parameters,
)

COMMANDS = (
    "demo",
    "check",
    "label",
    "train",
    "predict",
    "panoptic",
    "export",
    "evaluate",
    "report",
    "convert",
    "download",
)
_PRINT_JSON = ("evaluate",)
_OPTIONS = "_options"
"""A parameter `NAME_options` is a dict, whose items are given as `--NAME.KEY VALUE`."""
_NULLS = ("null", "None")  # as YAML and as a sweep's agent spell it


def option_of(parameter: str) -> str:
    """How the command line spells a parameter."""
    if parameter.endswith(_OPTIONS):
        return option_of(parameter.removesuffix(_OPTIONS)) + ".NAME"
    return "--" + parameter.replace("_", "-")


def _summary(name: str) -> str:
    """The first sentence of a command's docstring."""
    sentence = re.split(r"\.(?:\s|$)", getattr(boxseg, name).__doc__)[0]
    return str(sentence[0].lower() + sentence[1:])


def _metavar(kind: Any) -> str:
    """What stands for an option's value in the help."""
    words = []
    for member in alternatives(kind):
        if get_origin(member) is Literal:
            return "{" + ",".join(get_args(member)) + "}"
        if is_path(member) or is_list(member):
            words.append("PATH" if is_path(member) else "A,B")
        elif member in (bool, int, float):
            words.append({bool: "true|false", int: "N", float: "X"}[member])
    return "|".join(words) or "NAME"


def _converter(kind: Any) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        if text in _NULLS and type(None) in alternatives(kind):
            return None
        try:
            return from_text(text, kind)
        except ValueError:
            choices = [
                choice for each in alternatives(kind) if get_origin(each) is Literal for choice in get_args(each)
            ]
            wanted = in_words(kind).removesuffix(" or None")
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}{did_you_mean(text, choices)}") from None

    return convert


class Command:
    """One command's options, read from its function.

    The parameters before the `*` are positional, except for `out`. A command with a recipe also takes each setting of
    it as an option: its file has the class path of the recipe's dataclass as `RECIPE`, and a function `resolve_recipe`.
    """

    def __init__(self, name: str) -> None:
        self.name, self.module = name, import_module(f"boxseg.api.{name}")
        self.function = getattr(self.module, name)
        self.parameters = parameters(self.function)
        self.introduction: str = self.function.__doc__.partition("\n\nArgs:")[0]
        self.prints_json = name in _PRINT_JSON
        self.descriptions = described_arguments(self.function.__doc__)
        self.settings: list[Setting] = []
        if "settings" in self.parameters:
            module, _, recipe = self.module.RECIPE.rpartition(".")
            self.settings = list(settings_of(getattr(import_module(module), recipe)))
        self.dicts = [name for name in self.parameters if name.endswith(_OPTIONS)]
        typed = {name: each for name, each in self.parameters.items() if is_textual(each.annotation)}
        self.positional = [name for name, each in typed.items() if each.kind is not each.KEYWORD_ONLY and name != "out"]
        self.named = [name for name in typed if name not in self.positional]

    def parser(self, needs_required: bool) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(
            f"boxseg {self.name}",
            usage=f"boxseg {self.name} {self._usage()}",
            description="\n\n".join(textwrap.fill(paragraph, 100) for paragraph in self.introduction.split("\n\n")),
            epilog=self._settings_help(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for name in self.positional:
            takes_many = self._takes_many(name)
            count = ("+" if takes_many else None) if needs_required else ("*" if takes_many else "?")
            parser.add_argument(name, metavar=name.upper(), nargs=count, help=self._help(name))
        for name in self.named:
            kind, default = self.parameters[name].annotation, self.parameters[name].default
            if default is False:
                parser.add_argument(option_of(name), action="store_true", help=self._help(name))
            else:
                required = needs_required and default is inspect.Parameter.empty
                metavar, description = _metavar(kind), self._help(name)
                parser.add_argument(
                    option_of(name), type=_converter(kind), metavar=metavar, required=required, help=description
                )
        for name in self.dicts:  # only for the help, since `_sorted_out` takes these first
            parser.add_argument(option_of(name), metavar="VALUE", help=self._help(name))
        if self.prints_json:
            parser.add_argument("--json", action="store_true", help="Print JSON.")
        what = "the recipe with all changes, as YAML that --config takes" if self.settings else "the arguments as YAML"
        parser.add_argument("--print_config", action="store_true", help=f"Print {what}, and do nothing else.")
        return parser

    def _usage(self) -> str:
        required = [name for name in self.named if self.parameters[name].default is inspect.Parameter.empty]
        options = [f"{option_of(name)} {_metavar(self.parameters[name].annotation)}" for name in required]
        positional = [name.upper() + "..." * self._takes_many(name) for name in self.positional]
        return " ".join([*positional, *options, "[options]"])

    def _takes_many(self, name: str) -> bool:
        return any(map(is_list, alternatives(self.parameters[name].annotation)))

    def _help(self, name: str) -> str:
        default = self.parameters[name].default
        is_shown = default not in (None, inspect.Parameter.empty) and default is not False
        text = self.descriptions.get(name, "") + (f" (default: {default})" if is_shown else "")
        return text.replace("%", "%%")

    def _settings_help(self) -> str | None:
        if not self.settings:
            return None
        lines = ["settings, each with the value that it has where the recipe sets none:"]
        for setting in (setting for setting in self.settings if setting.key not in self.named):
            is_open = isinstance(setting.default, dict)
            lines.append(
                f"  --{setting.key}.NAME VALUE" if is_open else f"  --{setting.key} {as_text(setting.default)}"
            )
            lines += textwrap.wrap(setting.description, 100, initial_indent=" " * 8, subsequent_indent=" " * 8)
        return "\n".join(lines).replace("%", "%%")

    def _sorted_out(self, words: Sequence[str], error: Callable[[str], NoReturn]) -> tuple[list[str], dict[str, Any]]:
        """The words for argparse, with one spelling of each option; and the dicts, whose keys argparse cannot know."""
        rest: list[str] = []
        dicts: dict[str, Any] = {}
        remaining = iter(words)
        for word in remaining:
            if word == "--":
                rest += [word, *remaining]
                break
            spelling, equals, value = word.partition("=")
            key = spelling.removeprefix("--").replace("-", "_") if word.startswith("--") else ""
            head, dot, _ = key.partition(".")
            is_setting = bool(self.settings) and (bool(dot) or any(key == setting.key for setting in self.settings))
            if key in self.named and self.parameters[key].default is False:  # a flag, which a sweep gives a value
                try:
                    rest += [option_of(key)] if not equals or _converter(bool)(value) else []
                except argparse.ArgumentTypeError as cause:
                    error(f"argument {spelling}: {cause}")
            elif key in self.named or is_setting or (dot and head + _OPTIONS in self.dicts):
                if not equals and (value := next(remaining, "--")).startswith("--"):
                    error(f"{spelling} needs a value")
                if key in self.named:
                    rest.append(f"{option_of(key)}={value}")  # joined, or argparse would take -1,1 for an option
                elif head + _OPTIONS in self.dicts:
                    # A member of a consensus keeps the dashes in its name.
                    member, dot, argument = spelling.partition(".")[2].rpartition(".")
                    inner = member + dot + argument.replace("-", "_")
                    dicts.setdefault(head + _OPTIONS, {})[inner] = None if value in _NULLS else value
                else:
                    dicts.setdefault("settings", {})[key] = None if value in _NULLS else value
            else:
                rest.append("--print_config" if key == "print_config" else word)
        return rest, dicts

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        """The function's keyword arguments, with `json` and `print_config` if they are given."""
        parser = self.parser(needs_required=not {"--print_config", "--print-config"} & set(words))
        rest, dicts = self._sorted_out(words, parser.error)
        arguments, unknown = parser.parse_known_args(rest)
        if unknown:
            word = unknown[0].partition("=")[0]
            parser.error(f"{self.name} does not take {word}{self._hint(word)}")
        return vars(arguments) | dicts

    def _hint(self, word: str) -> str:
        """What an unknown option may have been meant for."""
        if not word.startswith("-"):
            return ""
        known = [option_of(name)[2:] for name in self.named] + [setting.key for setting in self.settings]
        known += ["print_config", "json"] if self.prints_json else ["print_config"]
        if close := get_close_matches(word.lstrip("-"), known, 1):
            return f"; did you mean --{close[0]}?"
        spellings = (option_of(name).replace("NAME", word.lstrip("-")) for name in self.dicts)
        return "".join(f"; if it is a class's argument, write {spelling}" for spelling in spellings)

    def config(self, arguments: dict[str, Any]) -> str:
        """What `--print_config` prints: the recipe if the command has one, and otherwise all arguments."""
        import yaml

        values = {name: each.default for name, each in self.parameters.items() if each.default is not each.empty}
        values |= arguments
        if self.settings:
            wanted = {*parameters(self.module.resolve_recipe), *(setting.key for setting in self.settings)}
            recipe = self.module.resolve_recipe(**{name: values.get(name) for name in wanted & self.parameters.keys()})
            return yaml.safe_dump(
                json.loads(json.dumps(dataclasses.asdict(recipe))), sort_keys=False, allow_unicode=True
            )
        in_order = {name: values.get(name) for name in self.parameters}
        return yaml.safe_dump(in_order, sort_keys=False, allow_unicode=True)


def _choose_command(argv: Sequence[str]) -> NoReturn:
    """Print the list of commands, the version, or what is wrong with the first word."""
    parser = argparse.ArgumentParser(
        "boxseg",
        description="Masks and trained segmenters from bounding boxes.",
        epilog="boxseg COMMAND --help lists a command's options.",
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND")
    if argv and not argv[0].startswith("-"):
        parser.error(
            f"there is no command {argv[0]}; use one of {', '.join(COMMANDS)}{did_you_mean(argv[0], COMMANDS)}"
        )
    for name in COMMANDS:
        commands.add_parser(name, help=_summary(name))
    if not parser.parse_args(argv[:1]).version:
        parser.error(f"give a command: {', '.join(COMMANDS)}")
    print(f"boxseg {boxseg.__version__}")
    parser.exit()


def _exit_status(name: str, result: object) -> int:
    severities = {problem.severity for problem in getattr(result, "problems", ())}
    if "error" in severities:
        return 2
    return int("image skipped" in severities or (name == "check" and "box left out" in severities))


def main(argv: Sequence[str]) -> int:
    """Returns 0; 1 if the job was done but some input had to be left out; 2 for bad input; 130 if interrupted."""
    if not argv or argv[0] not in COMMANDS:
        _choose_command(argv)
    command = Command(argv[0])
    arguments = command.parse(argv[1:])
    as_json = arguments.pop("json", False)
    log, handler = logging.getLogger("boxseg"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        if arguments.pop("print_config", False):
            print(command.config(arguments), end="")
            return 0
        result = command.function(**arguments)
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
    return _exit_status(command.name, result)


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
