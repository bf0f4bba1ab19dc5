"""A view that a person has changed is taken in as edits, or the command says why it cannot be."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import boxseg
import fabricate
from boxseg import BoxsegError, LabelFolder
from fabricate import files, rectangle, write


@pytest.fixture
def folder(tmp_path):
    """In im0, object 1 is a disc (index 1) on the left, and object 2 a square (index 2) on the right."""
    folder = LabelFolder(boxseg.label(fabricate.table(tmp_path / "data"), tmp_path / "labels", method="ellipse"))
    assert [each.class_name for each in folder.objects("im0")] == ["disc", "square"]
    return folder


def paint(folder, *strokes, save=lambda image: image, name="im0"):
    with Image.open(path := folder.path / f"semantic/{name}.png") as image:
        indices, palette = np.array(image), image.getpalette()
    for where, index in strokes:
        indices[where] = index
    (image := Image.fromarray(indices)).putpalette(palette)
    save(image).save(path)
    return indices


def change_json(folder, change, name="instances.json"):
    document = json.loads((folder.path / name).read_text())
    change(document)
    write(folder.path / name, json.dumps(document, indent=1))


def summary(folder, image="im0"):
    return [(each.id, each.class_name, each.state) for each in LabelFolder(folder).objects(image)]


def with_own_colours(image):
    image.putpalette([0, 0, 0, 255, 10, 10, 10, 10, 255])
    return image


@pytest.mark.parametrize(
    "save",
    [
        lambda image: image,
        lambda image: image.convert("RGB"),
        lambda image: image.convert("RGBA"),
        lambda image: image.remap_palette([2, 0, 1]),
        lambda image: Image.fromarray(np.array(image)),
        with_own_colours,
    ],
    ids=["as it was", "RGB", "RGBA", "renumbered", "grey", "own colours"],
)
def test_paint_becomes_the_objects_mask_however_it_is_saved(folder, save):
    disc, cut, tail = folder.mask(1), rectangle(0, 0, 48, 26), rectangle(0, 34, 24, 37)
    painted = paint(folder, (cut, 0), (tail, 1), save=save)
    folder = LabelFolder(folder)
    assert (folder.mask(1) == (disc & ~cut | tail)).all()
    assert summary(folder) == [(1, "disc", "corrected"), (2, "square", "generated")]
    assert (folder.objects()[0].box[0], len(folder.history())) == (0, 1)
    assert (np.array(Image.open(folder.path / "semantic/im0.png")) == painted).all()
    row = json.loads((folder.path / "instances.json").read_text())["annotations"][0]
    assert (coco_mask.decode(row["segmentation"]) == (painted == 1)).all()


@pytest.mark.parametrize(
    ("index", "expected"),
    [(0, []), (2, [(1, "square", "generated")]), (255, [(1, "disc", "rejected")])],
    ids=["erased", "another class", "ignore"],
)
def test_an_object_that_is_painted_over_whole(folder, index, expected):
    painted = paint(folder, (folder.mask(1), index))
    assert summary(folder) == [*expected, (2, "square", "generated")]
    assert (folder.class_map("im0") == painted).all()


def test_a_new_patch_is_a_new_object_and_one_undo_takes_a_whole_save_back(folder):
    before = files(folder.path)
    paint(folder, (rectangle(0, 0, 6, 6), 2), (rectangle(90, 0, 96, 6), 255), (folder.mask(2), 0))
    assert summary(folder) == [(1, "disc", "generated"), (9, "square", "corrected")]
    folder.undo()
    assert files(folder.path) == before


@pytest.mark.parametrize("seed", range(6))
def test_any_painting_comes_back_exactly_also_after_a_class_is_added(folder, tmp_path, seed):
    rng = np.random.default_rng(seed)
    for _ in range(3):
        corners = [(x, y, x + rng.integers(1, 50), y + rng.integers(1, 50)) for x, y in rng.integers(0, 60, (4, 2))]
        painted = paint(folder, *((rectangle(*each), rng.choice([0, 1, 2, 255])) for each in corners))
        assert (LabelFolder(folder).class_map("im0") == painted).all()
    data = tmp_path / "data/boxes.csv"
    write(data, data.read_text() + "im3.png,ant,1,1,9,9\n")
    boxseg.label(data, folder)
    expected = np.where((painted > 0) & (painted < 255), painted + 1, painted)
    assert (np.array(Image.open(folder.path / "semantic/im0.png")) == expected).all()


def test_touching_objects_of_one_class_each_get_their_side(tmp_path):
    fabricate.table(tmp_path, 1)
    data = write(tmp_path / "boxes.csv", "file,class,x1,y1,x2,y2\nim0.png,cell,10,10,30,30\nim0.png,cell,40,10,60,30")
    folder = LabelFolder(boxseg.label(data, tmp_path / "labels", method="box"))
    paint(folder, (rectangle(30, 10, 40, 30), 1))
    folder = LabelFolder(folder)
    assert [each.box for each in folder.objects()] == [(10, 10, 35, 30), (35, 10, 60, 30)]


def test_each_kind_of_change_to_the_json_is_an_edit(folder):
    drawn = rectangle(20, 25, 28, 35)

    def change(document):
        rows = document["annotations"]
        rows[0]["segmentation"] = [[20, 25, 28, 25, 28, 35, 20, 35]]
        rows[1]["category_id"] = 1
        rows[2]["iscrowd"] = 1
        rows[3] |= {"bbox": [50, 5, 40, 55], "difficult": 1, "note": "mine"}
        rows[4] = {"id": 77, "image_id": 3, "category_id": 2, "segmentation": [[0, 0, 9, 0, 9, 5, 0, 5]]}
        del document["images"][3]

    change_json(folder, change)
    boxseg.label(folder.manifest["source"], folder)
    folder = LabelFolder(folder)
    assert [(edit.action, edit.id) for edit in folder.history()] == [
        ("replace", 1), ("set_class", 2), ("reject", 3), ("set_fields", 4), ("add", 77), ("delete", 5),
        ("reject", 7), ("reject", 8), ("paint", None),
    ]  # fmt: skip
    assert ((np.array(Image.open(folder.path / "semantic/im0.png")) == 1) == (drawn | folder.mask(2))).all()
    assert (folder.objects()[3].box, set(folder.class_map("im3").ravel())) == ((50, 5, 90, 60), {255})
    assert '"note": "mine"' in next(folder.path.glob("edited/instances-*.json")).read_text()


def test_files_that_are_only_saved_anew_are_no_edits(folder):
    before = files(folder.path)
    change_json(folder, lambda document: document["annotations"].reverse())
    paint(folder, save=lambda image: image.convert("RGB"))
    assert (LabelFolder(folder).history(), files(folder.path)) == ([], before)


def test_a_change_to_a_lagging_view_does_not_take_newer_edits_back(folder):
    with folder.editing():
        folder.delete(2)
        change_json(folder, lambda document: document["annotations"][0].update(category_id=2))
        paint(folder, (rectangle(0, 0, 6, 6), 1))
    assert summary(folder) == [(1, "square", "generated"), (9, "disc", "corrected")]


def test_a_semantic_models_class_map_can_be_painted(trained, voc, tmp_path):
    folder = LabelFolder(boxseg.predict(trained, voc, tmp_path / "masks", split="val"))
    painted = paint(folder, (rectangle(0, 0, 30, 30), 2), name="im8")
    shutil.rmtree(folder.path / ".parts")
    assert boxseg.predict(trained, voc, folder, split="val").written == 3
    assert (np.array(Image.open(folder.path / "semantic/im8.png")) == painted).all()
    with pytest.raises(BoxsegError, match="no objects"):
        folder.add("im8", rectangle(0, 0, 5, 5), "disc")


def test_an_unknown_segment_that_is_given_a_class_becomes_an_object(voc, tmp_path):
    folder = LabelFolder(boxseg.panoptic(voc, tmp_path, split="val", detections="input", masks_from="box"))
    areas = []

    def change(document):
        segment = next(row for row in document["annotations"][0]["segments_info"] if "annotation_id" not in row)
        segment["category_id"] = 1
        areas.append(segment["area"])

    change_json(folder, change, "panoptic.json")
    folder = LabelFolder(folder)
    assert [folder.mask(each.id).sum() for each in folder.objects() if each.state == "corrected"] == areas
    fabricate.save(folder.path / "panoptic/im8.png", np.zeros((64, 96, 3), np.uint8))
    with pytest.raises(BoxsegError, match="can be corrected in semantic/"):
        LabelFolder(folder)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: paint(folder, (rectangle(0, 0, 5, 5), 9)), "has index 9"),
        (lambda folder: paint(folder, save=lambda image: image.resize((48, 32))), "is 48×32"),
        (lambda folder: paint(folder, save=lambda image: image.convert("RGB").rotate(5, Image.BILINEAR)), "no class's"),
        (lambda folder: write(folder.path / "instances.json", "{"), "not valid JSON"),
        (lambda folder: change_json(folder, lambda d: d["categories"][0].update(name="cow")), "category cow"),
        (lambda folder: change_json(folder, lambda d: d["annotations"][0].update(segmentation=[])), "annotation 1"),
        (lambda folder: change_json(folder, lambda d: d["annotations"][0].update(image_id=99)), "image_id 99"),
        (lambda folder: change_json(folder, lambda d: d["annotations"][0].update(bbox=[1, 2, None, 4])), "four num"),
        (lambda folder: change_json(folder, lambda d: d.pop("images")), "damaged"),
    ],
)
def test_what_cannot_be_taken_in_stops_readers_and_jobs_and_is_left_alone(folder, spoil, cause):
    spoil(folder)
    before = files(folder.path)
    for command in (LabelFolder, lambda out: boxseg.label(folder.manifest["source"], out)):
        with pytest.raises(BoxsegError, match=f"cannot be taken in as edits: .*{cause}"):
            command(folder.path)
    assert files(folder.path) == before


def test_a_missing_view_is_written_anew(folder):
    before = files(folder.path)
    for name in ("instances.json", "semantic/im2.png"):
        (folder.path / name).unlink()
    assert (LabelFolder(folder).history(), files(folder.path)) == ([], before)


def test_a_folder_that_cannot_be_written_is_read_with_its_changes(folder, monkeypatch):
    paint(folder, (folder.mask(1), 0))
    before = {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file()}
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # the tests may run as root, who can write anywhere
    assert summary(folder) == [(2, "square", "generated")]
    assert {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file()} == before


def test_renumbered_annotations_are_still_the_same_objects(folder):
    def change(document):
        for row in document["annotations"]:
            row["id"] -= 1
        document["annotations"][3]["category_id"] = 3 - document["annotations"][3]["category_id"]

    change_json(folder, change)
    assert [(edit.action, edit.id) for edit in folder.history()] == [("set_class", 4)]


def test_an_open_folder_sees_paint_and_new_classes(folder, tmp_path):
    paint(folder, (cut := rectangle(0, 0, 48, 26), 0))
    assert not (folder.mask(1) & cut).any()
    write(data := tmp_path / "data/boxes.csv", data.read_text() + "im0.png,ant,1,1,9,9\n")
    boxseg.label(data, folder)
    assert (folder.class_map("im0") == np.array(Image.open(folder.path / "semantic/im0.png"))).all()
    assert len(folder.objects()) == 9


def test_a_little_paint_beside_a_rejected_object_goes_to_its_neighbour(tmp_path):
    fabricate.table(tmp_path, 1)
    data = write(tmp_path / "boxes.csv", "file,class,x1,y1,x2,y2\nim0.png,dog,10,10,30,30\nim0.png,dog,25,10,60,40")
    folder = LabelFolder(boxseg.label(data, tmp_path / "labels", method="box"))
    folder.reject(2)
    paint(folder, (rectangle(30, 12, 33, 16), 1))
    assert summary(folder) == [(1, "dog", "corrected"), (2, "dog", "rejected")]
    paint(folder, (rectangle(40, 12, 58, 38), 1))
    assert folder.mask(2).sum() == 18 * 26
