"""Writes `files/`, `models.tar.xz` and `examples.json` here, with the release that wrote format version 1.

    python tests/release_1/make.py

It takes that code from git, and runs it on made-up pictures. The files are a record, so there is rarely a reason to.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import fabricate  # noqa: E402
import released  # noqa: E402

COMMIT = "48e0fd2"
MAPPED = ("datamodules", "experiments", "inference", "labelgen", "models")
PAGES = ("README.md", *(f"docs/{name}.md" for name in released.PAGES))


class Stop(Exception):
    """Ends a job half way."""


def stopping(owner, method, when):
    """A patch that raises `Stop` in place of the calls of a method for which `when` is true."""
    original = getattr(owner, method)

    def replacement(*arguments):
        if when(*arguments):
            raise Stop
        return original(*arguments)

    return patch.object(owner, method, replacement)


def install_release(folder):
    """Make `import boxseg` find the release, in its installed shape."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=HERE.parents[1], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    for name in MAPPED:
        shutil.move(folder / name, folder / "boxseg" / name)
    sys.path.insert(0, str(folder))
    sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder)]


def write_inputs():
    import torch
    from transformers import Dinov2Config, Dinov2Model

    fabricate.voc(Path("data"), 8, 3)
    fabricate.detections(Path("detections.json"), (8, 9, 10))
    fabricate.sam(Path("sam"))
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=1, image_size=28)
    Dinov2Model(config).save_pretrained("dinov2")


def write_boundary_start():
    """A boundary network whose trunk repeats a few numbers, so that its 6 MB compress to little."""
    import torch

    from boxseg.models.boundary_net import BoundaryNet
    from boxseg.models.model_file import save_model

    torch.manual_seed(0)
    network = BoundaryNet().requires_grad_(False)
    for weight in network.trunk.parameters():
        flat = weight.view(-1)
        flat.copy_(flat[torch.arange(len(flat)) % 101])
    save_model(Path("boundary-start.safetensors"), {"task": "boundary"}, network.state_dict())


def write_runs():
    import boxseg
    from boxseg.workflows.callbacks import LastCheckpoint

    write_boundary_start()
    for name, options in released.RUNS.items():
        stop = stopping(LastCheckpoint, "on_train_batch_end", lambda _, trainer, *__: trainer.global_step == 13)
        small = patch("boxseg.models.box_net.SHIPPED_WEIGHTS", Path("boundary-start.safetensors"))  # box-net holds them
        with suppress(Stop), small, stop if name == "run-stopped" else nullcontext():
            boxseg.train("data", name, **options)
    shutil.rmtree("run-box-net/round-1/checkpoints")
    for format in ("safetensors", "onnx", "pt2"):
        boxseg.export("run-semantic", "export-semantic", format=format)
    boxseg.export("run-instance", "export-instance")


def write_label_folders():
    import boxseg
    from boxseg.core.label_writer import LabelWriter

    boxseg.label("data", "labels")
    with suppress(Stop), stopping(LabelWriter, "store", lambda _, sample, *__: sample.name >= "im3"):
        boxseg.label("data", "labels-half")
    for name, options in released.METHODS.items():
        boxseg.label("data", f"methods/{name}", split="val", **options)
    for name, (model, options) in released.PREDICTIONS.items():
        boxseg.predict(model, "data", name, split="val", **options)
    boxseg.panoptic("data", "partitions", split="val", detections="detections.json")


def write_scores():
    import boxseg

    scores = {"labels": boxseg.evaluate("labels", "data").as_dict()}
    for name in ("partitions", *released.PREDICTIONS):
        scores[name] = boxseg.evaluate(name, "data", split="val").as_dict()
    Path("scores.json").write_text(json.dumps(scores, indent=1))


def upper_half_erased(mask):
    rows = np.flatnonzero(mask.any(axis=1))
    return mask & (np.arange(len(mask)) > rows.mean())[:, None]


def correct_class_maps(folder):
    """As a paint program would: im0's disc loses its upper half, and im5's disc becomes a square."""
    for name in ("im0", "im5"):
        with Image.open(path := folder / f"semantic/{name}.png") as image:
            indices, palette = np.array(image), image.getpalette()
        disc = indices == 1
        if name == "im0":
            indices[disc & ~upper_half_erased(disc)] = 0
        else:
            indices[disc] = 2
        image = Image.fromarray(indices)
        image.putpalette(palette)
        image.save(path)
    return {"png_mask_changed": "im0", "png_class_changed": "im5"}


def correct_instances(folder):
    """As a script would, in the first annotation of im1, im2, im3 and im4."""
    document = json.loads((path := folder / "instances.json").read_text())
    rows, ids = document["annotations"], {image["name"]: image["id"] for image in document["images"]}
    changed, reclassed, deleted, model = (next(r for r in rows if r["image_id"] == ids[f"im{k}"]) for k in range(1, 5))

    def encoded(mask):
        code = coco_mask.encode(np.asfortranarray(mask))
        return {"segmentation": code | {"counts": code["counts"].decode()}, "area": int(mask.sum())}

    changed |= encoded(upper_half_erased(coco_mask.decode(changed["segmentation"]) > 0))
    reclassed["category_id"] = 3 - reclassed["category_id"]
    rows.remove(deleted)
    corner = np.zeros((64, 96), bool)
    corner[0:4, 44:52] = True
    added = {"id": 1000, "image_id": model["image_id"], "category_id": 2, "bbox": [44, 0, 8, 4], "iscrowd": 0}
    rows.append(added | encoded(corner))
    path.write_text(json.dumps(document))
    edits = {
        "json_mask_changed": changed,
        "json_class_changed": reclassed,
        "json_deleted": deleted,
        "json_added": added,
    }
    return {what: row["id"] for what, row in edits.items()}


def write_corrected_folder():
    folder = Path(shutil.copytree("labels", "labels-corrected"))
    corrections = correct_class_maps(folder) | correct_instances(folder)
    Path("corrections.json").write_text(json.dumps(corrections, indent=1))


def blank_source_paths(path, folders):
    """Exported graphs quote the source files that they were traced from. Paths of equal length keep them valid."""

    def blanked(content):
        for folder in map(os.fsencode, folders):
            content = content.replace(folder, b"/" + b"x" * (len(folder) - 1))
        return content

    if path.suffix == ".onnx":
        path.write_bytes(blanked(path.read_bytes()))
        return
    with zipfile.ZipFile(path) as archive:
        members = {name: blanked(archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def pack(work, code):
    import torch

    private = [code, Path(torch.__file__).parents[1], Path(os.__file__).parent]
    released.replace_root(work, str(work), released.PLACEHOLDER)
    for path in [*work.rglob("*.onnx"), *work.rglob("*.pt2")]:
        blank_source_paths(path, private)
    # In order of size, so that files with the same weights lie close enough for xz to see it.
    files = sorted((path for path in work.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    for path in files:
        assert not any(os.fsencode(folder) in path.read_bytes() for folder in [work, *private]), path
    with tarfile.open(HERE / "models.tar.xz", "w:xz", preset=9) as archive:
        for path in (path for path in files if path.suffix in released.MODEL_SUFFIXES):
            archive.add(path, path.relative_to(work), filter=anonymous)
            path.unlink()
    shutil.rmtree(HERE / "files", ignore_errors=True)
    shutil.copytree(work, HERE / "files")


def write_manual(code):
    """Only the examples of each page."""
    examples = {Path(page).stem: released.examples((code / page).read_text()) for page in PAGES}
    (HERE / "examples.json").write_text(json.dumps(examples, indent=1) + "\n")


def main():
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        code, work = Path(first).resolve(), Path(second).resolve()
        install_release(code)
        os.chdir(work)
        for step in (write_inputs, write_runs, write_label_folders, write_scores, write_corrected_folder):
            step()
        pack(work, code)
        write_manual(code)


if __name__ == "__main__":
    main()
