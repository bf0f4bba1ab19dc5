import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import boxseg
import fabricate
from boxseg.engine.data import load_dataset
from boxseg.io.images import read_image


@pytest.fixture(scope="module")
def labels(voc, tmp_path_factory):
    return boxseg.label(voc, tmp_path_factory.mktemp("labels")).path


@pytest.mark.parametrize(("to", "polygons"), [("coco", False), ("coco", True), ("yolo", True), ("voc", False)])
def test_our_readers_read_back_the_same_masks(labels, tmp_path, to, polygons):
    scores = boxseg.evaluate(labels, boxseg.convert(labels, tmp_path, to=to, polygons=polygons))
    assert scores.objects == 22
    assert scores.label_iou >= (0.99 if polygons else 1)


def test_pycocotools_reads_the_polygons(labels, tmp_path):
    converted, original = (
        COCO(boxseg.convert(labels, tmp_path, to="coco", polygons=True)),
        COCO(labels / "instances.json"),
    )
    assert (
        min(
            fabricate.iou(converted.annToMask(converted.anns[id]), original.annToMask(row))
            for id, row in original.anns.items()
        )
        > 0.98
    )
    assert all((tmp_path / "images" / image["file_name"]).is_file() for image in converted.imgs.values())


@pytest.mark.parametrize(("method", "whole"), [("box-i", "box"), ("grabcut+,box-i", "grabcut+")])
@pytest.mark.parametrize("to", ["coco", "yolo"])
def test_a_format_with_no_ignore_gets_whole_objects(voc, tmp_path, method, whole, to):
    converted = boxseg.convert(boxseg.label(voc, tmp_path / "a", method=method), tmp_path / "data", to=to)
    assert boxseg.evaluate(boxseg.label(voc, tmp_path / "b", method=whole), converted).label_iou > 0.97


def test_rotated_photos_are_written_as_their_masks_see_them(tmp_path):
    exif, image = Image.Exif(), fabricate.scene(0)[0]
    exif[274] = 6
    Image.fromarray(np.rot90(image)).save(tmp_path / "a.png", exif=exif)
    data = fabricate.write(tmp_path / "b.csv", "file,x,y,w,h\na.png,70,5,20,20\n")
    converted = boxseg.convert(boxseg.label(data, tmp_path / "l", method="box"), tmp_path / "y", to="yolo")
    assert (read_image(load_dataset(converted).samples[0].path, upright=False) == image).all()


def test_a_corrected_data_set_is_left_alone(labels, tmp_path):
    boxseg.convert(labels, tmp_path, to="yolo")
    corrected = fabricate.write(tmp_path / "labels/train/im0.txt", "")
    boxseg.convert(labels, tmp_path, to="yolo")
    assert corrected.read_text() == ""
    with pytest.raises(boxseg.BoxsegError, match="choose another --out"):
        boxseg.convert(labels, tmp_path, to="coco")


@pytest.mark.parametrize("to", ["yolo", "voc"])
def test_roboflows_splits_survive(tmp_path, to):
    for split in ("train", "valid"):
        fabricate.save(tmp_path / "in" / split / "images/a.jpg", fabricate.scene(0)[0])
        fabricate.write(tmp_path / "in" / split / "labels/a.txt", "0 0.5 0.5 0.5 0.5")
    converted = boxseg.convert(boxseg.label(tmp_path / "in", tmp_path / "l", method="box"), tmp_path / "out", to=to)
    for split in ("train", "val"):
        assert [sample.corners.tolist() for sample in load_dataset(converted, split).samples] == [[[24, 16, 72, 48]]]
