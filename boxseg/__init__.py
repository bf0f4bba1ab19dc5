"""Masks and trained segmenters from bounding boxes.

Each command is a function here. Everything loads on first use, so `import boxseg` costs nothing.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxseg.structures.errors import BoxsegError as BoxsegError

# ONNX Runtime, which runs `box-sam` and checks exports, would report to its maker from the moment that it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from boxseg.api.check import check as check
    from boxseg.api.check_generator import check_generator as check_generator
    from boxseg.api.convert import convert as convert
    from boxseg.api.demo import demo as demo
    from boxseg.api.download import download as download
    from boxseg.api.evaluate import evaluate as evaluate
    from boxseg.api.export import export as export
    from boxseg.api.label import label as label
    from boxseg.api.load import load as load
    from boxseg.api.panoptic import panoptic as panoptic
    from boxseg.api.partition import partition as partition
    from boxseg.api.predict import predict as predict
    from boxseg.api.report import report as report
    from boxseg.api.segment import segment as segment
    from boxseg.api.segment import segment_instances as segment_instances
    from boxseg.api.train import train as train
    from boxseg.datamodules.formats.named import Record as Record
    from boxseg.datamodules.formats.named import Shape as Shape
    from boxseg.datamodules.formats.reader import Reader as Reader
    from boxseg.datamodules.formats.writers import Writer as Writer
    from boxseg.engine.datamodules import BoundaryDataModule as BoundaryDataModule
    from boxseg.engine.datamodules import BoxToMaskDataModule as BoxToMaskDataModule
    from boxseg.engine.datamodules import PromptedDataModule as PromptedDataModule
    from boxseg.engine.datamodules import SemanticDataModule as SemanticDataModule
    from boxseg.labelgen.base import Generator as Generator
    from boxseg.models.boundary_module import BoundaryModule as BoundaryModule
    from boxseg.models.box_to_mask_module import BoxToMaskModule as BoxToMaskModule
    from boxseg.models.prompted_module import PromptedModule as PromptedModule
    from boxseg.models.semantic_module import SemanticModule as SemanticModule
    from boxseg.ops.devices import resolve_device as resolve_device
    from boxseg.store.label_folder import LabelFolder as LabelFolder
    from boxseg.structures.instances import Instances as Instances
    from boxseg.structures.instances import PartitionedImage as PartitionedImage
    from boxseg.structures.masks import BoxMask as BoxMask
    from boxseg.structures.scene import Scene as Scene
    from boxseg.structures.windows import Window as Window

_MODULES = {
    "check": "api.check",
    "check_generator": "api.check_generator",
    "convert": "api.convert",
    "demo": "api.demo",
    "download": "api.download",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "label": "api.label",
    "load": "api.load",
    "panoptic": "api.panoptic",
    "partition": "api.partition",
    "predict": "api.predict",
    "report": "api.report",
    "segment": "api.segment",
    "segment_instances": "api.segment",
    "train": "api.train",
    "Record": "datamodules.formats.named",
    "Shape": "datamodules.formats.named",
    "Reader": "datamodules.formats.reader",
    "Writer": "datamodules.formats.writers",
    "SemanticModule": "models.semantic_module",
    "BoxToMaskModule": "models.box_to_mask_module",
    "PromptedModule": "models.prompted_module",
    "BoundaryModule": "models.boundary_module",
    "SemanticDataModule": "engine.datamodules",
    "BoxToMaskDataModule": "engine.datamodules",
    "PromptedDataModule": "engine.datamodules",
    "BoundaryDataModule": "engine.datamodules",
    "Generator": "labelgen.base",
    "resolve_device": "ops.devices",
    "LabelFolder": "store.label_folder",
    "Instances": "structures.instances",
    "PartitionedImage": "structures.instances",
    "BoxMask": "structures.masks",
    "Scene": "structures.scene",
    "Window": "structures.windows",
}
"""Where each public name is defined."""
__all__ = ["BoxsegError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("boxseg")
    if name not in _MODULES:
        raise AttributeError(f"module 'boxseg' has no attribute {name!r}")
    return getattr(import_module(f"boxseg.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
