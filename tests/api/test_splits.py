"""One notion of a split, from reading to training and writing."""

import json
import shutil

import pytest
import yaml

import boxseg
import fabricate
from boxseg.engine.data import load_dataset
from boxseg.engine.splits import Selection, choose_images
from boxseg.structures.recipe import DataSettings
from fabricate import write

TRUE = {"train": {"im0", "im1", "im2"}, "val": {"im3"}, "test": {"im4"}}


def cocos_own(root):
    for split, names in TRUE.items():
        document = json.loads(fabricate.coco(root / "all", 5).read_text())
        document["images"] = [row for row in document["images"] if row["file_name"][:-4] in names]
        ids = {row["id"] for row in document["images"]}
        document["annotations"] = [row for row in document["annotations"] if row["image_id"] in ids]
        write(root / f"annotations/instances_{split}2017.json", json.dumps(document))
        shutil.move(root / "all/images", root / f"{split}2017")
    shutil.rmtree(root / "all")
    return root


def table(root):
    header, *rows = fabricate.table(root, 5).read_text().split()
    written = {"im3": "validation", "im4": "Test"}
    return write(
        root / "boxes.csv", "\n".join([f"{header},split", *(f"{r},{written.get(r[:3], 'Train')}" for r in rows)])
    )


def voc_with_lists(root, **lists):
    shutil.rmtree(fabricate.voc(root, 5) / "ImageSets")
    for name, numbers in lists.items():
        write(root / f"ImageSets/{name.replace('_', '/')}.txt", "".join(f"im{number}\n" for number in numbers))
    return root


def voc_trainval(root):
    return voc_with_lists(root, Main_trainval="0123", Main_val="3", Main_test="4")


def voc_both(root):
    return voc_with_lists(root, Main_train="0124", Main_val="3", Main_test="4", Segmentation_val="3")


def flat_folders(root):
    fabricate.yolo(root / "all", 5)
    for split, names in TRUE.items():
        (folder := root / {"val": "Validation"}.get(split, split)).mkdir()
        for file in [file for name in names for file in root.glob(f"all/*/train/{name}.*")]:
            shutil.move(file, folder)
    shutil.rmtree(root / "all")
    return root


def darknet_lists(root):
    fabricate.yolo(root, 5).unlink()
    for file in list(root.glob("*/train/*")):
        shutil.move(file, file.parents[1])
    for split, names in TRUE.items():
        shutil.rmtree(root / "images" / split, ignore_errors=True)
        write(root / f"{split}.txt", "".join(f"data/images/{name}.png\n" for name in names))
    return root


def worded_folders(root):
    for folder in list(flat_folders(root).iterdir()):
        folder.rename(folder.with_name(f"{folder.name}_images"))
    return root


def stems(dataset):
    return {sample.path.stem for sample in dataset.samples}


LAYOUTS = [cocos_own, table, voc_trainval, voc_both, flat_folders, darknet_lists, worded_folders]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_validation_and_test_images_do_not_train(layout, tmp_path):
    selection = Selection([layout(tmp_path)])
    (training,), validation = choose_images(selection, DataSettings(), seed=0)
    assert (stems(training), stems(validation)) == (TRUE["train"], TRUE["val"])
    assert stems(choose_images(selection, DataSettings(holdout=0), seed=0)[0][0]) == TRUE["train"]


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_splits_survive_conversion(layout, to, tmp_path):
    labels = boxseg.label(layout(tmp_path / "data"), tmp_path / "labels", method="box")
    converted = boxseg.convert(labels, tmp_path / "out", to=to)
    assert {split: stems(load_dataset(converted, split)) for split in TRUE} == TRUE
    if to == "coco":
        assert stems(load_dataset(tmp_path / "out/annotations/instances_val.json")) == TRUE["val"]


def test_with_trainval_and_test_the_holdout_is_from_trainval(tmp_path):
    data = voc_with_lists(tmp_path, Main_trainval="012", Main_test="34")
    (training,), validation = choose_images(Selection([data]), DataSettings(), seed=0)
    assert (len(training.samples), stems(training) | stems(validation)) == (2, TRUE["train"])


def test_a_split_is_a_word_of_a_files_name(tmp_path):
    data = fabricate.coco(tmp_path / "retrieval").rename(tmp_path / "retrieval/train.json")
    assert len(load_dataset(data, "train").samples) == 4
    with pytest.raises(boxseg.BoxsegError, match="no split 'val'"):
        load_dataset(data, "val")


def test_copies_of_one_photo_stay_on_one_side(tmp_path):
    names = [f"photo{k // 3}_jpg.rf.{k:032x}.png" for k in range(30)]
    for seed, name in enumerate(names):
        fabricate.save(tmp_path / name, fabricate.scene(seed)[0])
    data = write(tmp_path / "b.csv", "file,x,y,w,h\n" + "".join(f"{name},5,5,20,20\n" for name in names))
    (training,), validation = choose_images(Selection([data]), DataSettings(holdout=0.2), seed=0)
    converted = boxseg.convert(boxseg.label(data, tmp_path / "l", method="box"), tmp_path / "y", to="yolo")
    assert yaml.safe_load(converted.read_text())["val"] == "images/val"
    for sides, photos in (((training, validation), 2), ([load_dataset(converted, s) for s in ("train", "val")], 1)):
        first, second = ({stem[:6] for stem in stems(side)} for side in sides)
        assert (len(second), first & second) == (photos, set())


def test_a_least_area_keeps_the_images_that_show_nothing(tmp_path):
    data = fabricate.yolo(tmp_path)
    write(tmp_path / "labels/train/im0.txt", "")
    (training,), _ = choose_images(Selection([data]), DataSettings(holdout=0, min_box_area=10), seed=0)
    assert len(training.samples) == 4


def test_a_split_of_an_unknown_name_and_a_folder_inside_the_training_one_are_held_out(tmp_path):
    data = table(tmp_path / "a")
    write(data, data.read_text().replace("Test", "later"))
    assert stems(choose_images(Selection([data]), DataSettings(), seed=0)[0][0]) == TRUE["train"]
    data = write(fabricate.yolo(tmp_path / "b"), "train: images\nval: images/train/late\nnames: [a, b]")
    fabricate.save(data.parent / "images/train/late/im9.png", fabricate.scene(9)[0])
    assert {s.path.stem for s in load_dataset(data).samples if s.split == "val"} == {"im9"}


def test_cocos_years_are_told_apart(tmp_path):
    cocos_own(tmp_path)
    shutil.copytree(tmp_path / "test2017", tmp_path / "val2014")
    shutil.copy(tmp_path / "annotations/instances_test2017.json", tmp_path / "annotations/instances_val2014.json")
    assert [stems(load_dataset(tmp_path, split)) for split in ("val2017", "val2014", "train")] == [
        TRUE[split] for split in ("val", "test", "train")
    ]
    with pytest.raises(boxseg.BoxsegError, match="val2014, val2017"):
        load_dataset(tmp_path, "val")
