import json
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

import boxseg
import fabricate
from boxseg.engine.recipes import load_recipe
from boxseg.io.images import resize_image
from boxseg.models.model_file import ModelCard, read_model, save_model
from boxseg.models.networks.segmenter import ARCHITECTURES, Segmenter
from boxseg.structures.recipe import CrfSettings, NetworkSettings, PredictSettings
from boxseg.structures.records import ClassMap
from own import Net

WITHOUT_BOXSEG = """
import sys
sys.modules["boxseg"] = None
import numpy as np, onnxruntime, torch
folder, cases = sys.argv[1], sys.argv[2:]
session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
program = torch.export.load(f"{folder}/model.pt2").module()
for case in cases:
    inputs = dict(np.load(case))
    if "boxes" in inputs:
        empty = inputs | {"boxes": inputs["boxes"][:, :0]}
        for scores in (session.run(["scores"], empty)[0], program(*map(torch.tensor, empty.values()))):
            assert scores.shape == (len(inputs["images"]), 0, *inputs["images"].shape[1:3])
    np.savez(case, onnx=session.run(["scores"], inputs)[0], pt2=program(*map(torch.tensor, inputs.values())).detach())
"""


def assert_exports_agree(model, folder, least=0.999):
    for format in ("onnx", "pt2"):
        boxseg.export(model, folder, format=format)
    predictor, expected = boxseg.load(model, "cpu"), {}
    for seeds, shape in (((20,), (64, 96)), ((21, 22, 23), (211, 135)), ((24,), (37, 51))):
        scenes = [fabricate.scene(seed) for seed in seeds]
        inputs = {"images": np.stack([resize_image(image, shape) for image, _ in scenes])}
        if predictor.task == "instance":
            boxes = np.array([[box for _, box, _ in objects[: len(seeds)]] for _, objects in scenes])
            inputs["boxes"] = (boxes * np.tile(np.divide(shape, (64, 96))[::-1], 2)).astype(np.float32)
        np.savez(case := folder.parent / f"{shape[0]}.npz", **inputs)
        expected[case] = np.stack(list(map(predictor, *inputs.values())))
    subprocess.run([sys.executable, "-c", WITHOUT_BOXSEG, folder, *expected], check=True, cwd=folder)
    for case, masks in expected.items():
        for scores in np.load(case).values():
            assert ((scores > 0 if predictor.task == "instance" else scores.argmax(1)) == masks).mean() >= least
    return expected


@pytest.mark.parametrize("run", ["trained", "instance_run"])
def test_exports_give_the_checkpoints_masks_without_boxseg(run, request, tmp_path):
    checkpoint = request.getfixturevalue(run).path / "round-1/checkpoints/best.ckpt"
    expected = assert_exports_agree(checkpoint, out := tmp_path / "export")
    assert all(0.02 < (masks > 0).mean() < 0.6 for masks in expected.values())
    assert json.loads((out / "config.json").read_text())["classes"] == ["background", *fabricate.NAMES]
    (out / "model.pt2").write_bytes(b"never read")
    assert boxseg.load(out / "model.pt2").fingerprint == boxseg.load(out).fingerprint
    assert str(tmp_path.parent.parent).encode() not in (out / "model.onnx").read_bytes()
    assert b"site-packages" not in (out / "model.onnx").read_bytes()


@pytest.mark.parametrize("architecture", list(ARCHITECTURES))
def test_every_architecture_exports(architecture, small_encoder, tmp_path, request):
    if architecture != "deeplabv2" and not request.config.getoption("--thorough"):
        pytest.skip("needs --thorough")
    torch.manual_seed(0)
    task = "instance" if architecture in ("box-net", "deepmask", "deeplabv2-vgg") else "semantic"
    settings = NetworkSettings(architecture, **small_encoder(architecture), width=16, rates=(1, 2, 3), image_size=112)
    settings = replace(settings, scales=(1.0, 0.5) if architecture == "deeplabv2" else (1.0,))
    network, predict = Segmenter.for_task(task, settings, 3), PredictSettings(flip=architecture == "deeplabv3+")
    card = ModelCard(
        task, ClassMap.numbered(fabricate.NAMES), settings, network.body.encoder_config, predict, CrfSettings()
    )
    save_model(tmp_path / "model.safetensors", card.describe(), network.state_dict())
    assert_exports_agree(tmp_path / "model.safetensors", tmp_path / "export")


def test_the_default_recipes_step_to_the_edges_is_in_the_graph(trained, voc, tmp_path):
    description, weights = read_model(trained.path, None)
    description["predict"] = asdict(load_recipe("default", {}).predict)
    save_model(model := tmp_path / "model.safetensors", description, weights)
    assert_exports_agree(model, tmp_path / "export", least=0.99)
    plain, refined = (
        boxseg.evaluate(boxseg.predict(each, voc, tmp_path / name), voc).miou
        for each, name in ((trained, "plain"), (model, "refined"))
    )
    assert refined > plain


def test_export_says_that_the_dense_crf_is_not_in_the_graph(trained, tmp_path, caplog):
    description, weights = read_model(trained.path, None)
    description["predict"]["crf"] = True
    save_model(tmp_path / "model.safetensors", description, weights)
    boxseg.export(tmp_path / "model.safetensors", tmp_path / "export", format="pt2")
    assert "dense CRF, which is not in the graph" in caplog.text
    assert json.loads((tmp_path / "export/config.json").read_text())["predict"]["crf"] is False


def test_a_network_that_cannot_be_traced_is_named(tmp_path):
    class Branching(Net):
        def forward(self, images):
            return super().forward(images if images.mean() > 0 else -images)

    module = boxseg.SemanticModule(Branching(), 3)
    save_model(model := tmp_path / "model.safetensors", module.description(), module.network.state_dict())
    with pytest.raises(boxseg.BoxsegError, match="cannot export Branching"):
        boxseg.export(model, tmp_path / "export", format="pt2", network=Branching())
    assert boxseg.export(model, tmp_path / "export", network=Branching()).is_file()


def test_an_export_of_another_model_is_not_overwritten(trained, instance_run, tmp_path):
    boxseg.export(trained, tmp_path)
    with pytest.raises(boxseg.BoxsegError, match="another model"):
        boxseg.export(instance_run, tmp_path)
    assert boxseg.load(tmp_path).task == "semantic"
