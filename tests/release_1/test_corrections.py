"""Corrections to a label folder of format version 1 become edits."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import boxseg
from fabricate import files

pytestmark = pytest.mark.usefixtures("release")


def class_map(folder, name):
    return np.array(Image.open(f"{folder}/semantic/{name}.png"))


@pytest.fixture
def expected(release):
    """Each object's class and mask, as the corrected files say."""
    coco = COCO("labels-corrected/instances.json")
    objects = {id: (row["category_id"], coco.annToMask(row) > 0) for id, row in coco.anns.items()}
    discs = {
        image["name"]: next(row["id"] for row in coco.imgToAnns[id] if row["category_id"] == 1)
        for id, image in coco.imgs.items()
        if image["name"] in ("im0", "im5")
    }
    objects[discs["im0"]] = 1, class_map("labels-corrected", "im0") == 1
    objects[discs["im5"]] = 2, objects[discs["im5"]][1]
    return objects


def require_objects(file, expected):
    coco = COCO(file)
    assert coco.anns.keys() == expected.keys()
    for id, (category, mask) in expected.items():
        assert coco.anns[id]["category_id"] == category
        assert (coco.annToMask(coco.anns[id]) == mask).all()
    return coco


def test_readers_see_both_kinds_of_correction_and_leave_the_folder_as_it_is(expected):
    before = {path: path.read_bytes() for path in Path("labels-corrected").rglob("*") if path.is_file()}
    require_objects(boxseg.convert("labels-corrected", "coco", to="coco"), expected)
    assert boxseg.evaluate("labels-corrected", "data").miou < boxseg.evaluate("labels", "data").miou
    assert {path: path.read_bytes() for path in Path("labels-corrected").rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("anew", [False, True])
def test_they_outlast_label_and_reach_the_other_view(expected, anew):
    assert boxseg.label("data", "labels-corrected").written == 0
    if anew:
        shutil.rmtree("labels-corrected/.parts")
        assert boxseg.label("data", "labels-corrected").written == 11
    coco = require_objects("labels-corrected/instances.json", expected)
    for id, image in coco.imgs.items():
        painted = sum(expected[row["id"]][0] * expected[row["id"]][1] for row in coco.imgToAnns[id])
        assert (class_map("labels-corrected", image["name"]) == painted).all()
    assert not any(each.outdated for each in boxseg.LabelFolder("labels-corrected").objects())


def test_a_migration_alone_changes_no_mask_and_logs_no_edit():
    for name in ("labels", "methods/mg+", "partitions", "masks-semantic", "masks-instance"):
        before = files(Path(name))
        with boxseg.LabelFolder(name).editing() as folder:
            assert folder.history() == []
        after = files(Path(name))
        assert json.loads(after.pop(Path("manifest.json")))["format_version"] == 2
        assert after == {path: before[path] for path in after}


def test_an_edit_migrates_the_folder(expected):
    boxseg.LabelFolder("labels-corrected").delete(1000)
    del expected[1000]
    require_objects("labels-corrected/instances.json", expected)


def test_a_corrected_prediction_and_a_folder_without_parts_open_whole(expected):
    painted = class_map("masks-semantic", "im8")
    painted[:20] = 2
    Image.fromarray(painted).save("masks-semantic/semantic/im8.png")
    assert (boxseg.LabelFolder("masks-semantic").class_map("im8") == painted).all()
    shutil.rmtree("labels-corrected/.parts")
    folder, before = boxseg.LabelFolder("labels-corrected"), class_map("labels-corrected", "im0")
    assert (folder.class_map("im0") == before).all()
    assert {each.id for each in folder.objects()} == expected.keys()
    assert (folder.mask(1000) == expected[1000][1]).all()
    assert boxseg.convert(folder, "coco", to="coco").is_file()


def test_crowds_boxes_and_images_that_were_changed_outlast_label_but_pin_nothing_else():
    document = json.loads((file := Path("labels/instances.json")).read_text())
    moved, difficult, deleted, neighbour = document["annotations"][:4]
    moved["bbox"][2] += 3
    difficult["difficult"] = 1
    crowd = {"id": 500, "image_id": moved["image_id"], "category_id": 1, "bbox": [0, 0, 9, 5], "iscrowd": 1}
    document["annotations"].append(crowd | {"segmentation": [[0, 0, 9, 0, 9, 5, 0, 5]], "area": 45})
    gone = document["images"].pop()
    document["annotations"] = [r for r in document["annotations"] if r["image_id"] != gone["id"] and r is not deleted]
    file.write_text(json.dumps(document))
    assert gone["name"] not in boxseg.LabelFolder("labels").samples

    folder = boxseg.LabelFolder(boxseg.label("data", "labels"))
    rows = COCO(file).anns
    assert (rows[moved["id"]]["bbox"], rows[difficult["id"]]["difficult"]) == (moved["bbox"], 1)
    assert (rows[500]["iscrowd"], deleted["id"] in rows) == (1, False)
    assert set(class_map("labels", gone["name"]).ravel()) == {255}
    assert {each.state for each in folder.objects(gone["name"])} == {"rejected"}
    assert neighbour["id"] not in [edit.id for edit in folder.history()]


def test_processes_that_migrate_at_once_lose_no_edit():
    script = "import boxseg, sys\nfor id in sys.argv[1:]: boxseg.LabelFolder('labels').reject(id)"
    processes = [subprocess.Popen([sys.executable, "-c", script, str(k), str(k + 3)]) for k in (1, 2, 3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sorted(edit.id for edit in boxseg.LabelFolder("labels").history()) == [1, 2, 3, 4, 5, 6]
