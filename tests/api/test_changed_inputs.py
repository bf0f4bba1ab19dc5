"""A label folder whose source has changed, or is away for a while."""

import json

import numpy as np
import pytest

import boxseg
import fabricate
from fabricate import TINY, files, write


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("im1.png,disc", "im1.png,square"),
        lambda text: text.replace("disc", "ball"),
        lambda text: text + "im2.png,disc,1,1,9,9\n",
        lambda text: "\n".join(text.splitlines()[:-1]),
    ],
    ids=["a class", "a class's name", "a further box", "a deleted box"],
)
def test_stale_labels_are_refused(tmp_path, change):
    data = fabricate.table(tmp_path)
    labels = boxseg.label(data, tmp_path / "labels", method="box")
    assert not boxseg.check(labels).problems
    write(data, change(data.read_text()))
    with pytest.raises(boxseg.BoxsegError, match="is stale"):
        boxseg.convert(labels, tmp_path / "out", to="coco")
    with pytest.raises(boxseg.BoxsegError, match="is stale"):
        boxseg.train(data, tmp_path / "run", config="demo", labels=labels, settings=TINY)
    assert "is stale" in str(boxseg.check(labels))
    boxseg.convert(boxseg.label(data, labels), tmp_path / "out", to="coco")


def test_a_corrected_instances_file_or_a_source_that_is_gone_is_not_stale(tmp_path):
    data = fabricate.table(tmp_path)
    file = boxseg.label(data, tmp_path / "labels", method="box").path / "instances.json"
    write(file, file.read_text().replace('"category_id": 1', '"category_id": 2', 1))
    assert boxseg.convert(file.parent, tmp_path / "a", to="coco").is_file()
    data.unlink()
    assert boxseg.convert(file.parent, tmp_path / "b", to="coco").is_file()


def test_a_job_that_left_boxes_out_is_checked_too(tmp_path):
    header, *rows = (data := fabricate.table(tmp_path, 2)).read_text().split()
    write(data, "\n".join([f"{header},score", *(f"{row},0.{9 - 2 * k}" for k, row in enumerate(rows))]))
    labels = boxseg.label(data, tmp_path / "labels", method="box", min_score=0.4)
    partitions = boxseg.panoptic(data, tmp_path / "p", detections="input", known="disc", masks_from="box")
    assert not boxseg.check(labels).problems + boxseg.check(partitions).problems
    write(data, data.read_text().replace("im0.png,disc", "im0.png,square"))
    assert all("is stale" in str(boxseg.check(folder)) for folder in (labels, partitions))


def test_changed_detections_make_a_folder_stale(voc, tmp_path):
    found = fabricate.detections(tmp_path / "d.json", (8, 9))
    labels = boxseg.label(voc, tmp_path / "labels", method="box", split="val", detections=found)
    boxseg.convert(labels, tmp_path / "a", to="coco")
    fabricate.detections(found, (8, 9, 10))
    with pytest.raises(boxseg.BoxsegError, match="detections in"):
        boxseg.convert(labels, tmp_path / "b", to="coco")


@pytest.mark.parametrize("away", ["images/train/im1.png", "labels/train/im1.txt"])
def test_a_file_that_is_away_for_one_run_keeps_its_masks(tmp_path, away):
    data, out = fabricate.yolo(tmp_path / "data"), tmp_path / "out"
    boxseg.label(data, out, method="ellipse")
    fabricate.save(out / "semantic/im1.png", np.ones((64, 96), np.uint8))
    assert not boxseg.check(out).problems
    before = files(out)
    (data.parent / away).rename(tmp_path / "elsewhere")
    boxseg.label(data, out)
    assert len(json.loads((out / "instances.json").read_text())["annotations"]) == 6
    (tmp_path / "elsewhere").rename(data.parent / away)
    assert (boxseg.label(data, out).written, files(out)) == (0, before)


def test_bare_ids_of_another_numbering_are_refused(voc, tmp_path):
    swapped = fabricate.detections(tmp_path / "d.json", (8, 9), category=lambda kind: {"category_id": 2 - kind})
    options = {"method": "box", "detections": swapped}
    for data, split in ((voc, "val"), (voc / "JPEGImages", None)):
        with pytest.raises(boxseg.BoxsegError, match="--category-ids"):
            boxseg.label(data, tmp_path / "a", split=split, **options)
    labels = boxseg.label(voc, tmp_path / "a", split="val", category_ids="square,disc", **options)
    assert boxseg.check(labels).counts == [("disc", 2), ("square", 2)]
