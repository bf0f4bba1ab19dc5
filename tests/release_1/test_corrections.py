"""Corrections to a label folder of format version 1 become edits."""

import json
import shutil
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
