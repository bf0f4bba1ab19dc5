"""What the first release wrote still opens, and its jobs go on."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import boxseg
import released
from fabricate import iou, scene

pytestmark = pytest.mark.usefixtures("release")


def class_maps(folder):
    return {path.stem: np.array(Image.open(path)) for path in Path(folder, "semantic").glob("*.png")}


def agreement(first, second):
    """The share of the pixels on which two label folders agree."""
    first, second = class_maps(first), class_maps(second)
    assert first.keys() == second.keys()
    return np.mean([first[name] == second[name] for name in first])


def annotations(folder):
    return json.loads(Path(folder, "instances.json").read_text())["annotations"]


def test_folders_score_as_they_did():
    for name, then in json.loads(Path("scores.json").read_text()).items():
        now = boxseg.evaluate(name, "data", split=None if name == "labels" else "val").as_dict()
        figures = {key: value for key, value in then.items() if isinstance(value, int | float)}
        assert {key: now[key] for key in figures} == pytest.approx(figures, abs=1e-3), name


def test_every_folder_and_run_has_a_report():
    for name in ("labels", "labels-corrected", "methods/mg+", "partitions", "masks-semantic", "masks-instance"):
        assert "im9" in boxseg.report(name).read_text()
    for name in released.RUNS:
        assert "<svg" in boxseg.report(name).read_text()


def test_folders_convert():
    before = COCO("labels/instances.json")
    after = COCO(boxseg.convert("labels", "coco", to="coco"))
    assert sorted(after.anns) == sorted(before.anns)
    assert all((after.annToMask(after.anns[id]) == before.annToMask(row)).all() for id, row in before.anns.items())
    for name, to, objects in (("labels", "yolo", 22), ("labels", "voc", 22), ("masks-instance", "coco", 6)):
        dataset = boxseg.check(boxseg.convert(name, f"{name}-{to}", to=to)).dataset
        assert sum(len(sample.boxes) for sample in dataset.samples) == objects
    assert "unknown" in boxseg.check(boxseg.convert("partitions", "segments", to="coco")).dataset.classes.names
    converted = boxseg.convert("masks-semantic", "semantic", to="voc") / "SegmentationClass/im9.png"
    assert (np.array(Image.open(converted)) == class_maps("masks-semantic")["im9"]).all()


def test_a_half_written_folder_is_refused_until_label_finishes_it():
    with pytest.raises(boxseg.BoxsegError, match="incomplete"):
        boxseg.evaluate("labels-half", "data")
    summary = boxseg.label("data", "labels-half")
    assert (summary.reused, summary.written) == (4, 7)
    assert agreement("labels-half", "labels") > 0.995


def test_a_finished_folder_is_left_as_it_is():
    maps, rows = class_maps("labels"), annotations("labels")
    assert boxseg.label("data", "labels").reused == 11
    assert all((now == maps[name]).all() for name, now in class_maps("labels").items())
    assert all(now.items() >= then.items() for now, then in zip(annotations("labels"), rows, strict=True))


def test_a_corrected_class_map_outlasts_label():
    corrected = class_maps("labels-corrected")
    assert boxseg.label("data", "labels-corrected").written == 0
    for name in ("im0", "im5"):
        assert (class_maps("labels-corrected")[name] == corrected[name]).all()
        assert (class_maps("labels")[name] != corrected[name]).any()


def test_each_method_goes_on_in_its_folder():
    for name, options in released.METHODS.items():
        assert boxseg.label("data", f"methods/{name}", split="val", **options).reused == 3, name


def test_predictions_and_partitions_go_on():
    for name, (model, options) in released.PREDICTIONS.items():
        assert boxseg.predict(model, "data", name, split="val", **options).reused == 3, name
    assert boxseg.panoptic("data", "partitions", split="val", detections="detections.json").reused == 3


def test_runs_predict_what_they_did():
    for name, (model, options) in released.PREDICTIONS.items():
        assert agreement(boxseg.predict(model, "data", f"new-{name}", split="val", **options), name) > 0.99, name
    again = boxseg.label("data", "new", split="val", boundaries="run-boundary")
    assert agreement(again, "methods/boundaries") > 0.99


def test_checkpoints_and_exports_load():
    image, objects = scene(9)
    expected = class_maps("masks-semantic")["im9"]
    assert set(np.unique(expected)) == {0, 1, 2}
    exports = [f"export-semantic/model.{suffix}" for suffix in ("safetensors", "onnx", "pt2")]
    for model in ("run-semantic", "run-semantic/round-2/checkpoints/best.ckpt", "export-semantic", *exports):
        assert (boxseg.load(model)(image) == expected).mean() > 0.995, model
    for model in ("run-instance", "export-instance", boxseg.export("run-instance", "exported-anew")):
        masks = boxseg.load(model)(image, [box for _, box, _ in objects])
        assert min(iou(mask, true) for mask, (_, _, true) in zip(masks, objects, strict=True)) > 0.75, model


def test_a_stopped_run_goes_on_from_its_checkpoint():
    import torch

    run = boxseg.train("data", "run-stopped", **released.RUNS["run-stopped"])
    assert len(run.rounds) == 1
    assert torch.load("run-stopped/round-1/checkpoints/last.ckpt", weights_only=True)["global_step"] == 20
    log = Path("run-stopped/round-1/logs/version_1/metrics.csv")
    assert np.genfromtxt(log, delimiter=",", names=True)["step"].min() >= 11


@pytest.mark.parametrize("name", [name for name in released.RUNS if name != "run-stopped"])
def test_a_finished_run_is_left_as_it_is(name):
    model, rounds = (
        Path(name, "model.safetensors").read_bytes(),
        json.loads(Path(name, "run.json").read_text())["rounds"],
    )
    assert boxseg.train("data", name, **released.RUNS[name]).rounds == rounds
    assert Path(name, "model.safetensors").read_bytes() == model


def test_a_finished_run_gains_a_round():
    run = boxseg.train("data", "run-default", **released.RUNS["run-default"] | {"rounds": 2})
    assert len(run.rounds) == 2
    assert len(class_maps("run-default/round-2/labels")) == 8


def test_a_runs_recipe_labels_and_weights_start_another():
    options = {"config": "run-semantic/config.yaml", "labels": "labels", "init": "export-semantic", "rounds": 1}
    run = boxseg.train("data", "new", settings={"trainer.max_steps": 2, "optimiser.lr": 1e-4}, **options)
    assert run.rounds[0]["val/miou"] > 0.6
