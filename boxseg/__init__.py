"""Masks and trained segmenters from bounding boxes.

Each command is a function here. They load on first use, so `import boxseg` costs nothing.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxseg.structures.errors import BoxsegError

# ONNX Runtime, which runs `box-sam` and checks exports, would report to its maker from the moment that it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from boxseg.api.check import check
    from boxseg.api.convert import convert
    from boxseg.api.demo import demo
    from boxseg.api.download import download
    from boxseg.api.evaluate import evaluate
    from boxseg.api.export import export
    from boxseg.api.label import label
    from boxseg.api.load import load
    from boxseg.api.panoptic import panoptic
    from boxseg.api.predict import predict
    from boxseg.api.report import report
    from boxseg.api.segment import segment
    from boxseg.api.train import train
    from boxseg.store.label_folder import LabelFolder

__all__ = [
    "BoxsegError",
    "LabelFolder",
    "check",
    "convert",
    "demo",
    "download",
    "evaluate",
    "export",
    "label",
    "load",
    "panoptic",
    "predict",
    "report",
    "segment",
    "train",
]
_CLASSES = {"LabelFolder": "boxseg.store.label_folder"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'boxseg' has no attribute {name!r}")
    return getattr(import_module(_CLASSES.get(name, f"boxseg.api.{name}")), name)


def __dir__() -> list[str]:
    return __all__
