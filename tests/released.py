"""The files that the release of format version 1 wrote, in tests/release_1/, and the calls that wrote them."""

import os
import re
import shutil
import tarfile
from pathlib import Path

from fabricate import TINY

FOLDER = Path(__file__).parent / "release_1"
PLACEHOLDER = "/RELEASE_1"
"""Stands for the folder that the files are in."""
MODEL_SUFFIXES = (".ckpt", ".safetensors", ".onnx", ".pt2")
PAGES = ("api", "export", "instances", "labelling", "panoptic", "training")

_SMALL = TINY | {"model.frozen": ["layer2", "layer3", "layer4"], "model.width": 8}
_DINOV2 = {"model.encoder": "dinov2", "model.image_size": 56, "model.width": 8, "trainer.max_steps": 30}
_BOUNDARY = {"optimiser.encoder_lr": 0, "optimiser.name": "sgd", "data.crop_size": 64, "trainer.max_steps": 2}
RUNS = {
    "run-semantic": {"config": "demo", "rounds": 2, "settings": _SMALL | {"trainer.max_steps": 60}},
    "run-stopped": {"config": "demo", "settings": _SMALL | {"trainer.max_steps": 20}},
    "run-instance": {"config": "demo", "settings": _SMALL | {"task": "instance", "trainer.max_steps": 60}},
    "run-default": {"rounds": 1, "settings": _DINOV2 | {"trainer.max_steps": 100, "optimiser.lr": 0.02}},
    "run-box-net": {"config": "box-net", "settings": _DINOV2},
    "run-boundary": {"config": "boundary-boxes", "init": "boundary-start.safetensors", "settings": _BOUNDARY},
}
"""Each is `boxseg.train("data", name, **options)`."""
METHODS = {
    **{name: {"method": name} for name in ("box", "box-i", "ellipse", "grabcut", "grabcut+i", "mcg", "mg+")},
    "plain": {"plain": True},
    "pair": {"method": "sam,grabcut+", "model": "sam"},
    "sam": {"method": "sam", "model": "sam"},
    "slic": {"method": "mcg", "leaves": "slic"},
    "box-net": {"method": "box-net", "model": "run-instance"},
    "boundaries": {"boundaries": "run-boundary"},
}
"""Each is `boxseg.label("data", f"methods/{name}", split="val", **options)`."""
PREDICTIONS = {
    "masks-semantic": ("run-semantic", {}),
    "masks-default": ("run-default", {}),
    "masks-instance": ("run-instance", {"detections": "detections.json"}),
    "masks-box-net": ("run-box-net", {"detections": "detections.json"}),
}
"""Each is `boxseg.predict(model, "data", name, split="val", **options)`."""


def _with_root(value, old, new):
    if isinstance(value, str):
        return value.replace(old, new)
    if type(value) is dict:
        return {_with_root(key, old, new): _with_root(item, old, new) for key, item in value.items()}
    return value


def replace_root(folder, old, new):
    """Change the folder that manifests, records and checkpoints name."""
    for path in [*folder.rglob("*.json"), *folder.rglob("*.yaml")]:
        if old in (text := path.read_text()):
            path.write_text(text.replace(old, new))
    for path in folder.rglob("*.ckpt"):
        import torch

        if os.fsencode(old) in path.read_bytes():
            checkpoint = torch.load(path, weights_only=True)
            path.unlink()
            torch.save(_with_root(checkpoint, old, new), path)


def unpack_models(folder):
    with tarfile.open(FOLDER / "models.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def copy(folder, models):
    """Lay the files out in `folder`, as if the release had written them there."""
    shutil.copytree(FOLDER / "files", folder)
    shutil.copytree(models, folder, dirs_exist_ok=True, copy_function=os.link)  # boxseg changes no file in place
    replace_root(folder, PLACEHOLDER, str(folder))
    return folder


def examples(page):
    """The shell lines and the Python blocks of a page of the manual."""
    lines = [line for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) for line in block.splitlines()]
    return {"sh": lines, "python": re.findall(r"```python\n(.*?)```", page, re.DOTALL)}
