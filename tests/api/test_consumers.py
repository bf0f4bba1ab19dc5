"""What `convert` writes, as other programs read it. `make bench ONLY=consumers` adds supervision and Datumaro."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.datasets import CocoDetection, VOCDetection, VOCSegmentation

import boxseg
import fabricate
from boxseg.io.polygons import to_polygons
from boxseg.structures.windows import Window

CASES = Path(__file__).parents[1] / "cases"


def converted(data, folder, to):
    return boxseg.convert(boxseg.label(data, folder / "labels", method="ellipse"), folder / "out", to=to)


def test_pycocotools_scores_the_output_against_itself_as_perfect(tmp_path):
    """The input has an annotation and a category with the id 0."""
    file = converted(fabricate.coco(tmp_path / "data"), tmp_path, "coco")
    true = COCO(file)
    evaluation = COCOeval(true, true.loadRes([row | {"score": 1} for row in true.anns.values()]), "segm")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)
    assert [(id, row["name"]) for id, row in true.cats.items()] == [(1, "disc"), (2, "square")]
    assert [len(rows) for _, rows in CocoDetection(file.parent / "images", file)] == [2] * 4


@pytest.mark.parametrize(
    "case", ["voc-output-lists-image-without-mask/d", "voc-output-ignore-colour-undeclared/c.json"]
)
def test_torchvision_reads_voc_and_every_colour_is_declared(case, tmp_path):
    out = converted(CASES / case, tmp_path, "voc")
    (tmp_path / "VOCdevkit").mkdir()
    (tmp_path / "VOCdevkit/VOC2012").symlink_to(out)
    ((_, mask),), ((_, boxes),) = VOCSegmentation(tmp_path), VOCDetection(tmp_path)
    assert boxes["annotation"]["object"][0]["name"] == "kettle"
    declared = {line.split(":")[1] for line in (out / "labelmap.txt").read_text().splitlines()[1:]}
    assert {",".join(map(str, colour)) for _, colour in mask.convert("RGB").getcolors()} <= declared
    assert "ignored" not in boxseg.check(out).dataset.classes.names


def test_a_stopped_conversion_reads_as_nothing_and_then_finishes(voc, tmp_path, monkeypatch):
    with monkeypatch.context() as stopped, pytest.raises(KeyboardInterrupt):
        stopped.setattr("yaml.safe_dump", lambda *_, **__: (_ for _ in ()).throw(KeyboardInterrupt))
        converted(voc, tmp_path, "yolo")
    assert [path for path in (tmp_path / "out").iterdir() if not path.name.startswith(".")] == []
    with pytest.raises(boxseg.BoxsegError, match="incomplete"):
        boxseg.check(tmp_path / "out")
    assert len(boxseg.check(converted(voc, tmp_path, "yolo")).dataset.samples) == 11


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
def test_a_partitions_unknown_segments_are_converted(voc, tmp_path, to):
    partitions = boxseg.panoptic(voc, tmp_path / "p", split="val", detections="input", method="paste")
    document = json.loads((partitions.path / "panoptic.json").read_text())
    segments = [row["category_id"] for image in document["annotations"] for row in image["segments_info"]]
    counts = dict(boxseg.check(boxseg.convert(partitions, tmp_path / "out", to=to)).counts)
    assert counts["unknown"] == segments.count(document["categories"][-1]["id"]) >= 3


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
def test_a_latin_1_file_name_is_converted(tmp_path, to):
    fabricate.yolo(tmp_path / "data", 1)
    for file in list(tmp_path.rglob("im0.*")):
        file.rename(file.with_stem(os.fsdecode("Käfer".encode("latin-1"))))
    assert [s.path.stem for s in boxseg.check(converted(tmp_path / "data", tmp_path, to)).dataset.samples] == ["Käfer"]


def test_a_smooth_outline_takes_few_points():
    mask = np.hypot(*(np.indices((300, 300)) - 149.5)) < 140
    (polygon,) = to_polygons(mask, Window(0, 0, 300, 300))
    assert len(polygon) <= 40


def test_a_transparent_image_is_written_as_its_masks_saw_it(tmp_path):
    shape = 255 * fabricate.scene(0)[1][0][2].astype(np.uint8)
    Image.fromarray(np.dstack([np.zeros((64, 96, 3), np.uint8), shape])).save(tmp_path / "a.png")
    file = converted(fabricate.write(tmp_path / "b.csv", "file,x,y,w,h\na.png,5,5,40,40\n"), tmp_path, "coco")
    assert (np.array(Image.open(file.parent / "images/a.png"))[..., 0] == 255 - shape).all()
