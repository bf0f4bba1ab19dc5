"""Registries name their classes as text, so that each is imported only when it is asked for."""

from importlib import import_module
from typing import Any


def load_class(package: str, name: str) -> Any:
    """The class that `name`, of the form `module.Class`, stands for in `package`."""
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f"{package}.{module}"), attribute)
