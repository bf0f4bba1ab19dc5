"""Masks and trained segmenters from bounding boxes.

Each command is a function here. They load on first use, so `import boxseg` costs nothing.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxseg.core.errors import BoxsegError

# ONNX Runtime, which runs `box-sam` and checks exports, would report to its maker from the moment that it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from boxseg.workflows.check import check
    from boxseg.workflows.convert import convert
    from boxseg.workflows.demo import demo
    from boxseg.workflows.download import download
    from boxseg.workflows.evaluate import evaluate
    from boxseg.workflows.export import export
    from boxseg.workflows.label import label
    from boxseg.workflows.load import load
    from boxseg.workflows.panoptic import panoptic
    from boxseg.workflows.predict import predict
    from boxseg.workflows.report import report
    from boxseg.workflows.segment import segment
    from boxseg.workflows.train import train

__all__ = [
    "BoxsegError",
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


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'boxseg' has no attribute {name!r}")
    return getattr(import_module(f"boxseg.workflows.{name}"), name)


def __dir__() -> list[str]:
    return __all__
