"""The commands and the Python examples in the first release's manual still run."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import boxseg
import fabricate
import released
from boxseg.cli import main

EXAMPLES = json.loads((released.FOLDER / "examples.json").read_text())


@pytest.fixture
def workplace(release):
    """The files that the examples speak of."""
    shutil.copytree("data", "DATA")
    shutil.rmtree("labels")
    shutil.rmtree("partitions")
    fabricate.table(release)
    fabricate.bsds(Path("BSDS500"))
    for folder in ("images", "groundTruth"):
        shutil.copytree(f"BSDS500/{folder}/train", f"BSDS500/{folder}/test")
    fabricate.save(Path("photos/coffee.png"), fabricate.scene(0)[0])


def made_small(words, tiny_detector):
    """The same command with networks that are tiny and need no download."""
    steps = ["--trainer.max_steps", "2"]
    if words[0] == "train" and any(word.startswith("boundary-") for word in words):
        return [*words, *steps, "--model.pretrained", "false", "--data.crop_size", "64", "--data.batch_size", "2"]
    if words[0] == "train":
        return [*words, *steps, "--model.encoder", "dinov2", "--model.image_size", "56", "--model.width", "8"]
    if words[0] == "panoptic":
        return [*words, "--detector", str(tiny_detector)]
    if words[0] == "predict" and "instance" in Path("run/run.json").read_text():
        return [*words, "--detections", str(fabricate.detections(Path("d.json"), [0], lambda _: "coffee"))]
    return [*words, "--model", "sam"] if "sam" in words else words


def commands(page):
    """Those that start in one process. Launchers have tests of their own."""
    lines = (shlex.split(line, comments=True) for line in EXAMPLES[page]["sh"])
    return [words[1:] for words in lines if words[:1] == ["boxseg"] and "--devices" not in words]


def run_page(page, tiny_detector):
    for words in commands(page):
        if "--out" in words:  # a page may write one folder in two ways
            shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
        assert main(made_small(words, tiny_detector)) == 0, words
    scope = {}
    for block in EXAMPLES[page]["python"]:
        exec(block, scope)
    return scope


def test_the_readme(workplace, tiny_detector):
    assert run_page("README", tiny_detector)["masks"].shape == (1, 400, 600)
    assert all(Path(name).is_file() for name in ("yolo-seg/data.yaml", "model/model.onnx", "labels/report.html"))
    scope = {}
    exec(EXAMPLES["export"]["python"][0], scope)
    assert scope["scores"].shape == (1, 3, 64, 96)
    for words in commands("export") + commands("training"):
        assert words in commands("README") or main(words) == 0, words


def test_the_python_api(workplace, tiny_detector):
    scope = run_page("api", tiny_detector)
    assert scope["class_map"].shape == scope["masks"].shape[1:] == (400, 600)
    assert (scope["masks"].dtype, len(scope["predictor"].classes)) == (bool, 3)
    assert (scope["labels"].written, scope["labels"].reused, scope["labels"].problems) == (4, 0, ())
    assert (scope["run"].path.name, len(scope["run"].rounds), scope["run"].chosen) == ("run", 1, 1)
    checked = boxseg.check("boxes.csv")
    assert (len(checked.dataset.samples), len(checked.counts), len(checked.problems)) == (4, 2, 0)
    assert boxseg.download(method="grabcut+").folders == {}


def test_the_labelling_page(workplace, tiny_detector):
    run_page("labelling", tiny_detector)
    assert Path("boundaries/model.safetensors").is_file()


def test_the_instances_page(workplace, tiny_detector):
    run_page("instances", tiny_detector)
    assert boxseg.evaluate("labels", "DATA").label_iou > 0


def test_the_panoptic_page(workplace, tiny_detector):
    truth = fabricate.coco_panoptic(Path("coco"))
    truth.write_text(truth.read_text().replace("disc", "couch"))  # one of VOC's classes
    shutil.rmtree("photos")
    Path("photos").symlink_to("coco/val2017")
    for words in commands("panoptic"):
        words = [str(truth) if word == truth.name else word for word in words]
        assert main(made_small(words, tiny_detector)) == 0, words
