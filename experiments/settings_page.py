"""Prints the manual's reference of all settings, from the signatures and the dataclasses that define them.

python -m boxseg.experiments.settings_page > docs/settings.md
"""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from boxseg.api.command import SHARED_ARGUMENTS, described_arguments
from boxseg.cli import COMMANDS, Command, option_of
from boxseg.labelgen.registry import GENERATORS
from boxseg.ops.grabcut import Energy
from boxseg.structures.settings import Setting, as_text, settings_of
from boxseg.structures.signatures import parameters

_INTRODUCTION = """\
# Settings

This page lists every option of every command, method and recipe. `boxseg COMMAND --help` prints a command's own.
It is written by `python -m boxseg.experiments.settings_page`, from the code's signatures and docstrings.

- `--name value` and `--name=value` are the same, and so are dashes and underscores in a name.
  A sweep's agent can therefore pass any of them.
- A list is `1,2,3` or `[1, 2, 3]`; in a recipe's setting, only the latter.
  A truth value is `true` or `false`, and `null` is no value.
- In Python an option is a keyword argument with underscores, and a recipe's settings go in the dict `settings`.
- `--print_config` prints what a command would run with, and does nothing else.
  For `train` and `panoptic` that is the whole recipe, as YAML that `--config` takes.
- `boxseg --version` prints the version.
"""


def _table(first_column: str, rows: Iterable[tuple[str, Any, str]]) -> str:
    """Each row is a name, a default and a description."""
    lines = [f"| {first_column} | default | |", "|---|---|---|"]
    for name, default, description in rows:
        shown = "required" if default is inspect.Parameter.empty else "" if default is None else f"`{as_text(default)}`"
        lines.append(f"| `{name}` | {shown} | {description} |")
    return "\n".join(lines) + "\n"


def _settings_table(settings: Iterable[Setting]) -> str:
    return _table("setting", ((setting.key, setting.default, setting.description) for setting in settings))


def _commands() -> Iterator[str]:
    shared = described_arguments(SHARED_ARGUMENTS)
    commands = [Command(name) for name in COMMANDS]
    defaults = {name: each.default for name, each in Command("label").parameters.items()}
    yield "## Options that several commands share\n"
    yield _table("option", ((option_of(name), defaults[name], text) for name, text in shared.items()))
    yield "## Commands\n"
    for command in commands:
        common = [name for name in command.named if command.descriptions[name] == shared.get(name)]
        spelt = {name: name.upper() for name in command.positional}
        spelt |= {name: option_of(name) for name in [*command.named, *command.dicts] if name not in common}
        rows = [(text, command.parameters[name].default, command.descriptions[name]) for name, text in spelt.items()]
        yield f"### {command.name}\n"
        yield " ".join(command.introduction.split()) + "\n"
        yield _table("argument", rows + [("--json", False, "Print JSON.")] * command.prints_json)
        if common:
            yield "It also takes " + ", ".join(f"`{option_of(name)}`" for name in common) + ".\n"


def _methods() -> Iterator[str]:
    """Methods that share a constructor share a table."""
    groups: dict[Any, list[str]] = {}
    for name in GENERATORS:
        groups.setdefault(GENERATORS.named(name).__init__, []).append(name)
    without = ", ".join(f"`{name}`" for name in groups.pop(object.__init__))
    yield "## Methods\n"
    yield f"Give these as `--method.NAME VALUE` to `label`, or as keywords to `segment`. {without} have none.\n"
    for names in groups.values():
        kind = GENERATORS.named(names[0])
        descriptions = described_arguments(kind.__doc__)
        yield f"### {', '.join(names)}\n"
        yield _table(
            "argument", ((name, each.default, descriptions.get(name, "")) for name, each in parameters(kind).items())
        )
    yield "### The energy of grabcut+\n"
    yield f"{Energy.__doc__}\n"
    yield _settings_table(settings_of(Energy, "energy."))


def _recipes() -> Iterator[str]:
    for command in (command for command in map(Command, COMMANDS) if command.settings):
        yield f"## The recipe of {command.name}\n"
        yield (
            f"Each is a key of a recipe's YAML file, and an option of `{command.name}`. The default here is "
            "what a setting has where the recipe sets none; `--print_config` shows a recipe's own values.\n"
        )
        yield _settings_table(command.settings)


def page() -> str:
    return "\n".join([_INTRODUCTION, *_commands(), *_methods(), *_recipes()])


if __name__ == "__main__":
    print(page(), end="")
