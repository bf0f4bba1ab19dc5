"""`LabelFolder`'s edits: they reach every view and format, and no job undoes them."""

import json
import pickle
import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import boxseg
import fabricate
from boxseg import BoxsegError, LabelFolder
from fabricate import files, rectangle, write


@pytest.fixture
def folder(tmp_path):
    """Four images with two filled boxes each; the ids run from 1 to 8."""
    return LabelFolder(boxseg.label(fabricate.table(tmp_path / "data"), tmp_path / "labels", method="box"))


def annotations(path):
    return {row["id"]: row for row in json.loads(path.read_text())["annotations"]}


def class_map(folder, name):
    return np.array(Image.open(folder.path / f"semantic/{name}.png"))


def label_again(folder):
    return boxseg.label(folder.manifest["source"], folder)


def test_each_edit_reaches_both_views(folder):
    before, drawn, missed = (
        {id: folder.mask(id) for id in range(1, 9)},
        rectangle(20, 25, 28, 35),
        rectangle(0, 0, 9, 5),
    )
    classes = {each.id: each.class_name for each in folder.objects()}
    other = "square" if classes[7] == "disc" else "disc"
    folder.replace(1, drawn)
    folder.reject(3)
    folder.delete(5)
    folder.set_class(7, other.upper())
    added = folder.add("im3.png", missed, "disc")

    rows = annotations(folder.path / "instances.json")
    assert (coco_mask.decode(rows[1]["segmentation"]) == drawn).all()
    assert (rows[3]["iscrowd"], 5 in rows, added, rows[added]["bbox"]) == (1, False, 9, [0, 0, 9, 5])
    assert rows[7]["category_id"] == folder.classes.index(other)
    assert ((class_map(folder, "im0") > 0) == (drawn | before[2])).all()
    assert ((class_map(folder, "im1") == 255) == before[3]).all()
    assert ((class_map(folder, "im2") > 0) == before[6]).all()
    assert set(class_map(folder, "im3")[before[7]]) == {folder.classes.index(other)}
    assert set(class_map(folder, "im3")[missed]) == {folder.classes.index("disc")}
    assert [(edit.action, edit.id) for edit in folder.history()] == [
        ("replace", 1), ("reject", 3), ("delete", 5), ("set_class", 7), ("add", 9),
    ]  # fmt: skip


def test_edits_reach_every_format(folder, tmp_path, caplog):
    drawn, rejected = rectangle(20, 25, 28, 35), folder.mask(3)
    folder.replace(1, drawn)
    folder.reject(3)
    coco = COCO(boxseg.convert(folder, tmp_path / "coco", to="coco", polygons=True))
    assert (coco.annToMask(coco.anns[1]) == drawn).all()
    assert coco.anns[3]["iscrowd"] == 1
    assert (coco.annToMask(coco.anns[3]) == rejected).all()

    voc = boxseg.convert(folder, tmp_path / "voc", to="voc")
    assert ((np.array(Image.open(voc / "SegmentationObject/im0.png")) == 1) == drawn).all()
    assert ((np.array(Image.open(voc / "SegmentationClass/im1.png")) == 255) == rejected).all()

    yolo = boxseg.convert(folder, tmp_path / "yolo", to="yolo").parent
    assert sorted(path.stem for path in yolo.glob("*/*/im*")) == ["im0", "im0", "im2", "im2", "im3", "im3"]
    assert "1 images with a rejected mask are left out" in caplog.text
    points = np.array(next(yolo.glob("labels/*/im0.txt")).read_text().splitlines()[0].split()[1:], float)
    assert points.reshape(-1, 2).min(0) * (96, 64) == pytest.approx((20, 25), abs=0.6)


def test_edits_reach_evaluate(voc, tmp_path):
    folder = LabelFolder(boxseg.label(voc, tmp_path, method="box"))
    with folder.editing():
        for each in folder.objects():
            true = np.array(Image.open(voc / f"SegmentationObject/{each.image}.png"))
            folder.replace(each.id, true == 2 - each.id % 2)
    scores = boxseg.evaluate(folder, voc)
    assert (scores.miou, scores.label_iou, scores.objects) == (1, 1, 22)
    folder.reject(1)
    folder.delete(2)
    scores = boxseg.evaluate(folder, voc)
    assert (scores.label_iou, scores.objects) == (pytest.approx(20 / 21), 21)


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_and_jobs_agree_with_a_plain_model(folder, seed):
    """The model is a list of snapshots, and a class map is painted from one by hand."""
    rng = np.random.default_rng(seed)
    snapshots = [{each.id: (each.image, each.class_name, folder.mask(each.id), False) for each in folder.objects()}]
    for _ in range(25):
        now = dict(snapshots[-1])
        id = list(now)[rng.integers(len(now))]
        (image, name, mask, rejected), action = now[id], rng.integers(8)
        x, y = rng.integers(0, 50, 2)
        drawn = rectangle(x, y, x + rng.integers(1, 40), y + rng.integers(1, 14))
        if action == 0:
            folder.replace(id, drawn)
            now[id] = image, name, drawn, False
        elif action in (1, 2):
            (folder.reject if action == 1 else folder.accept)(id)
            now[id] = image, name, mask, action == 1
        elif action == 3 and len(now) > 1:
            folder.delete(id)
            del now[id]
        elif action == 4:
            folder.set_class(id, name := fabricate.NAMES[rng.integers(2)])
            now[id] = image, name, mask, rejected
        elif action == 5:
            now[folder.add(image, drawn, name)] = image, name, drawn, False
        elif action == 6 and len(snapshots) > 1:
            folder.undo()
            snapshots.pop()
            now = snapshots.pop()
        else:
            shutil.rmtree(folder.path / ".parts")
            assert label_again(folder).written == 4
            snapshots.pop()
        snapshots.append(now)

        rows = annotations(folder.path / "instances.json")
        assert rows.keys() == now.keys()
        assert all(rows[id]["iscrowd"] == rejected for id, (*_, rejected) in now.items())
        assert all(
            rejected or (coco_mask.decode(rows[id]["segmentation"]) == mask).all()
            for id, (*_, mask, rejected) in now.items()
        )
        expected, own = np.zeros((64, 96), np.uint8), [id for id in rows if now[id][0] == image]
        for id in (id for id in own if now[id][3]):
            expected[coco_mask.decode(rows[id]["segmentation"]) > 0] = 255
        for id in sorted(own, key=lambda id: -rows[id]["bbox"][2] * rows[id]["bbox"][3]):
            expected[now[id][2]] = 255 if now[id][3] else folder.classes.index(now[id][1])
        assert (class_map(folder, image) == expected).all()


def test_undo_restores_the_files_and_the_log_keeps_all(folder):
    before = files(folder.path)
    folder.delete(1)
    folder.reject(2)
    folder.undo(1)
    assert [each.state for each in folder.objects("im0")] == ["generated", "rejected"]
    folder.undo()
    assert files(folder.path) == before
    assert [edit.action for edit in folder.history()] == ["delete", "reject", "undo", "undo"]
    with pytest.raises(BoxsegError, match="no edit to undo"):
        folder.undo()
    with pytest.raises(sqlite3.IntegrityError, match="only grows"), sqlite3.connect(folder.path / "masks.sqlite") as db:
        db.execute("DELETE FROM edits")


def test_views_lag_while_editing_but_no_reader_sees_that(folder, tmp_path):
    before = files(folder.path)
    with folder.editing():
        folder.delete(1)
        assert files(folder.path) == before
        assert len(pickle.loads(pickle.dumps(folder)).objects()) == 7
        assert 1 not in annotations(boxseg.convert(folder.path, tmp_path / "coco", to="coco"))
        folder.delete(2)
        assert boxseg.label(folder.path / "instances.json", tmp_path / "again", method="box").written == 4
        assert len(annotations(tmp_path / "again/instances.json")) == 6
    assert not class_map(folder, "im0").any()


def test_an_edit_outlasts_a_kill_before_its_views_are_written(folder):
    script = "import boxseg, os, sys\nwith boxseg.LabelFolder(sys.argv[1]).editing() as f: f.delete(1); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script, folder]).returncode == 9
    assert 1 in annotations(folder.path / "instances.json")
    assert [edit.action for edit in LabelFolder(folder).history()] == ["delete"]
    assert 1 not in annotations(folder.path / "instances.json")


def test_ids_and_edits_outlast_new_boxes_and_classes(folder, tmp_path):
    drawn, data = rectangle(20, 25, 28, 35), tmp_path / "data/boxes.csv"
    folder.replace(3, drawn)
    added = folder.add("im2", rectangle(0, 0, 9, 5), "square")
    before = folder.objects()
    header, *rows = data.read_text().splitlines()
    write(data, "\n".join([header, "im0.png,ant,1,1,9,9", *rows]))
    folder = LabelFolder(label_again(folder))
    assert [each for each in folder.objects() if each.class_name != "ant"] == before
    assert [each.id for each in folder.objects("im0")] == [added + 1, 1, 2]
    assert set(class_map(folder, "im1")[drawn]) == {folder.classes.names.index(before[2].class_name) + 1}


def test_an_edit_whose_box_or_image_has_changed_is_kept_and_marked(folder, tmp_path, caplog):
    accepted, data = folder.mask(1), tmp_path / "data/boxes.csv"
    for id in (1, 2, 3):
        folder.accept(id)
    folder.replace(8, rectangle(70, 25, 75, 35))
    header, first, *rows, _ = data.read_text().splitlines()
    name, kind, x0, *others = first.split(",")
    write(data, "\n".join([header, ",".join([name, kind, str(int(x0) - 2), *others]), *rows]))
    fabricate.save(tmp_path / "data/images/im1.png", fabricate.scene(9)[0])
    folder = LabelFolder(label_again(folder))
    assert [each.id for each in folder.objects() if each.outdated] == [1, 3, 8]
    assert "3 edited objects" in caplog.text
    assert (folder.mask(1) == accepted).all()
    folder.accept(1)
    assert [id for id, row in annotations(folder.path / "instances.json").items() if row.get("outdated")] == [3, 8]


def test_a_mask_drawn_on_an_image_of_another_size_waits_in_the_log(folder, tmp_path):
    folder.replace(1, drawn := rectangle(20, 25, 28, 35))
    image = tmp_path / "data/images/im0.png"
    fabricate.save(image, fabricate.scene(0, (80, 120))[0])
    first = LabelFolder(label_again(folder)).objects()[0]
    assert (first.state, first.outdated) == ("generated", True)
    fabricate.save(image, fabricate.scene(0)[0])
    assert (LabelFolder(label_again(folder)).mask(1) == drawn).all()


def test_a_class_that_only_an_edit_still_has_stays(folder, tmp_path):
    added, data = folder.add("im0", rectangle(0, 0, 9, 5), "disc"), tmp_path / "data/boxes.csv"
    write(data, data.read_text().replace("disc", "ball"))
    folder = LabelFolder(label_again(folder))
    assert folder.classes.names == ("ball", "square", "disc")
    assert set(class_map(folder, "im0")[folder.mask(added)]) == {3}


def test_an_added_object_makes_way_for_a_data_sets_own_id(tmp_path):
    data = fabricate.coco(tmp_path / "data", 2)
    folder = LabelFolder(boxseg.label(data, tmp_path / "labels", method="box"))
    taken, document = folder.add("im0", rectangle(0, 0, 9, 5), "disc"), json.loads(data.read_text())
    document["annotations"].append(document["annotations"][-1] | {"id": taken, "bbox": [1, 1, 5, 5]})
    write(data, json.dumps(document))
    objects = {each.id: each for each in LabelFolder(label_again(folder)).objects()}
    assert (objects[taken].image, objects[taken + 1].state, len(objects)) == ("im1", "corrected", 6)


def test_edits_of_a_partition_keep_it_one(voc, tmp_path):
    out = boxseg.panoptic(voc, tmp_path / "p", split="val", detections="input", masks_from="box")
    folder, drawn = LabelFolder(out), rectangle(10, 20, 75, 40)
    first, second, third, *_ = (each.id for each in folder.objects())
    folder.replace(first, drawn)
    folder.delete(third)
    assert not (folder.mask(second) & drawn).any()
    colours = np.array(Image.open(folder.path / "panoptic/im10.png"), int)
    ids, (row, next_row, _) = (
        colours @ (1, 256, 65536),
        json.loads((folder.path / "panoptic.json").read_text())["annotations"],
    )
    assert {each["id"]: each["area"] for each in row["segments_info"]} == dict(
        zip(*np.unique(ids, return_counts=True), strict=True)
    )
    assert (
        (ids == next(each["id"] for each in row["segments_info"] if each.get("annotation_id") == first)) == drawn
    ).all()
    assert third not in [each.get("annotation_id") for each in next_row["segments_info"]]
    assert boxseg.evaluate(folder, voc, split="val").known_f1_50 < 0.9
    assert "im10" in boxseg.report(folder).read_text()
    assert (COCO(boxseg.convert(folder, tmp_path / "coco", to="coco")).anns[first]["area"]) == drawn.sum()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda folder: folder.reject(99), "no object with the id 99"),
        (lambda folder: folder.reject(1.5), "annotation id"),
        (lambda folder: folder.replace(1, np.ones((3, 3), bool)), r"\(3, 3\), but its image has \(64, 96\)"),
        (lambda folder: folder.replace(1, np.zeros((64, 96), bool)), "is empty"),
        (lambda folder: folder.replace(1, np.full((64, 96), 0.4)), "threshold"),
        (lambda folder: folder.replace(1, None), "shape"),
        (lambda folder: folder.replace(1, rectangle(1, 1, 5, 5), box=[1, 2]), "four numbers"),
        (lambda folder: folder.set_class(1, "dsic"), "no class 'dsic'"),
        (lambda folder: folder.add("im7", rectangle(1, 1, 5, 5), "disc"), "no image"),
        (lambda folder: LabelFolder(None), "paths"),
    ],
)
def test_a_wrong_edit_is_refused_and_leaves_no_trace(folder, edit, message):
    with pytest.raises(BoxsegError, match=message):
        edit(folder)
    assert not folder.history()


def test_a_folder_without_its_database_is_rebuilt_from_its_views(folder):
    folder.replace(1, rectangle(20, 25, 28, 35))
    folder.reject(3)
    folder.delete(5)
    folder.set_class(7, "disc" if folder.objects("im3")[0].class_name == "square" else "square")
    folder.add("im3", rectangle(0, 0, 9, 5), "disc")
    before, class_maps = folder.objects(), [class_map(folder, name) for name in ("im0", "im1")]
    (folder.path / "masks.sqlite").unlink()
    assert LabelFolder(folder).objects() == before
    assert LabelFolder(label_again(folder)).objects() == before
    assert np.array_equal([class_map(folder, name) for name in ("im0", "im1")], class_maps)


def test_a_damaged_database_is_named(folder):
    (folder.path / "masks.sqlite").write_bytes(b"no database" * 100)
    with pytest.raises(BoxsegError, match=r"masks\.sqlite: is damaged"):
        LabelFolder(folder)


def test_finished_masks_become_a_label_folder(voc, tmp_path):
    data = fabricate.coco(tmp_path / "data")
    folder, truth = LabelFolder(boxseg.label(data, tmp_path / "a", method="ground-truth")), COCO(data)
    assert [each.id for each in folder.objects()] == list(truth.anns)
    assert all((folder.mask(id) == truth.annToMask(row)).all() for id, row in truth.anns.items())
    truth.anns[0]["segmentation"] = [[20, 25, 28, 25, 28, 35, 20, 35]]
    write(data, json.dumps(truth.dataset))
    assert label_again(folder).written == 1
    assert (LabelFolder(folder).mask(0) == rectangle(20, 25, 28, 35)).all()
    assert boxseg.evaluate(boxseg.label(voc, tmp_path / "b", method="ground-truth"), voc).miou == 1
    with pytest.raises(BoxsegError, match="has a box but no mask"):
        boxseg.label(fabricate.table(tmp_path / "table"), tmp_path / "c", method="ground-truth")


def test_a_kill_just_after_the_views_are_written_makes_no_further_edit(folder, monkeypatch):
    before = folder.mask(3)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), folder.editing():
        patch.setattr("boxseg.store.database.Database.json_digests", interrupt)
        folder.add("im0", rectangle(0, 0, 9, 5), "disc")
        folder.reject(3)
        folder.delete(5)
    assert 9 in annotations(folder.path / "instances.json")
    assert [edit.action for edit in LabelFolder(folder).history()] == ["add", "reject", "delete"]
    assert (folder.mask(3) == before).all()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["dog,10,10,30,30"], [(2, "generated", False)]),
        (["dog,10,10,30,30", "dog,22,10,50,30"], [(2, "generated", False), (3, "generated", False)]),
        (["dog,10,10,30,30", "cat,10,10,30,30"], [(2, "generated", False), (3, "generated", False)]),
        (["dog,10,10,30,30", "dog,11,10,30,30"], [(2, "generated", False), (1, "deleted", True)]),
    ],
    ids=["taken out too", "a box nearby", "another class", "moved"],
)
def test_a_deleted_duplicate_swallows_no_other_box(tmp_path, rows, expected):
    def label(*rows):
        write(data, "\n".join(["file,class,x1,y1,x2,y2", *(f"im0.png,{row}" for row in rows)]))
        return LabelFolder(boxseg.label(data, tmp_path / "labels", method="box"))

    data = fabricate.table(tmp_path, 1)
    label("dog,10,10,30,30", "dog,10,10,30,30").delete(1)
    assert [(each.id, each.state, each.outdated) for each in label(*rows).objects()] == expected


def test_an_added_object_and_its_box_in_the_data_set_are_one(folder, tmp_path):
    added, data = folder.add("im0", drawn := rectangle(0, 0, 9, 5), "disc"), tmp_path / "data/boxes.csv"
    write(data, data.read_text() + "im0.png,disc,0,0,9,6\n")
    label_again(folder)
    assert [(each.id, each.outdated) for each in folder.objects("im0")] == [(1, False), (2, False), (added, True)]
    assert (folder.mask(added) == drawn).all()


def test_reading_and_replacing_a_mask_keeps_its_unsure_part(tmp_path):
    folder = LabelFolder(boxseg.label(fabricate.table(tmp_path), tmp_path / "labels", method="box-i"))
    box = rectangle(*map(int, folder.objects()[0].box))
    assert 0 < folder.mask(1, sure=True).sum() < box.sum() / 3
    folder.replace(1, folder.mask(1))
    assert (folder.mask(1, sure=True) == box).all()
