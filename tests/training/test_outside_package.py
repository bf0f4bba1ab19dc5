"""Someone else's package is installed, and all of boxseg works with its parts."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

import boxseg
import fabricate
from boxseg.cli import main
from fabricate import TINY, scene


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).with_name("outside"), folder / "source")  # pip builds in the source
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder / "site", source], check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        yield importlib.import_module("shapes_plugin")


@pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")
def test_it_labels_takes_edits_trains_in_a_plain_trainer_and_loads(plugin, voc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = boxseg.label(voc, "labels", method=plugin.LikeTheCentre(threshold=0.4))
    assert boxseg.evaluate(labels, voc).label_iou > 0.99

    folder = boxseg.LabelFolder("labels")
    rejected, corrected = folder.objects("im0")[0], folder.objects("im1")[0]
    half = folder.mask(corrected.id) & (np.arange(64)[:, None] < 32)
    removed = folder.mask(corrected.id).sum() - half.sum() + folder.mask(rejected.id).sum()
    folder.reject(rejected.id)
    folder.replace(corrected.id, half)

    torch.manual_seed(0)
    data = boxseg.SemanticDataModule(voc, labels=labels, batch_size=1, crop_size=96, transform=dict)  # whole images
    model = boxseg.SemanticModule(plugin.TinyNet(3), classes=data.classes, loss=plugin.focal_loss, lr=0.05)
    counter = plugin.TargetCounter()
    Trainer(max_epochs=3, callbacks=[counter]).fit(model, data)

    x0, y0, x1, y1 = rejected.box
    objects = sum(mask.sum() for seed in range(8) for _, _, mask in scene(seed)[1])
    seen = [(counts[255], counts[1] + counts[2]) for counts in counter.epochs]
    assert seen == [((x1 - x0) * (y1 - y0), objects - removed)] * 3

    (checkpoint,) = Path().glob("lightning_logs/version_0/checkpoints/*.ckpt")
    image, shapes = scene(20)
    class_map = boxseg.load(checkpoint, network=plugin.TinyNet(3))(image)
    assert min(fabricate.iou(class_map == kind + 1, mask) for kind, _, mask in shapes) > 0.9


def test_the_command_line_takes_its_parts_by_class_path(plugin, voc, tmp_path):
    parts = {
        "labels": "shapes_plugin.LikeTheCentre",
        "label_options.threshold": 0.4,
        "validation_labels": "ellipse",
        "network": "shapes_plugin.TinyNet",
        "network.init_args.classes": 3,
        "loss": "shapes_plugin.focal_loss",
        "trainer.callbacks": "[shapes_plugin.TargetCounter]",
        "trainer.max_steps": 20,
        "optimiser.lr": 0.05,
    }
    run, masks = str(tmp_path / "run"), str(tmp_path / "masks")
    assert main(["train", str(voc), "--out", run, "--config", "demo", *fabricate.as_options(TINY | parts)]) == 0
    assert boxseg.LabelFolder(f"{run}/round-1/labels").manifest["settings"] == {"threshold": 0.4}
    network = ["--network", "shapes_plugin.TinyNet", "--network.classes", "3"]
    assert main(["predict", run, str(voc), "--split", "val", "--out", masks, *network]) == 0
    assert boxseg.evaluate(masks, voc, split="val").miou > 0.8
