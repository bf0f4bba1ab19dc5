import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fabricate
from boxseg import BoxsegError
from boxseg.datamodules.formats.registry import scan
from boxseg.datamodules.truth import true_semantic
from boxseg.engine.data import load_dataset
from fabricate import save, scene, voc_object, write

WRITERS = [fabricate.voc, fabricate.coco, fabricate.yolo, fabricate.table]


def boxes(data, **options):
    dataset = load_dataset(data, **options)
    return [(dataset.classes.names[box.label - 1], *box.corners) for sample in dataset.samples for box in sample.boxes]


@pytest.fixture
def root(tmp_path):
    """A folder with one 96×64 image."""
    save(tmp_path / "images" / "a.jpg", scene(0)[0])
    return tmp_path


@pytest.mark.parametrize("make", [*WRITERS, fabricate.sbd])
def test_every_format_gives_the_same_boxes(tmp_path, make):
    names = ("cat", "dog") if make is fabricate.sbd else fabricate.NAMES
    assert boxes(make(tmp_path)) == [(names[k], *box) for seed in range(4) for k, box, _ in scene(seed)[1]]


@pytest.mark.parametrize("make", WRITERS)
def test_bom_crlf_and_macos_litter_change_nothing(tmp_path, make):
    data = make(tmp_path)
    clean = boxes(data)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        if path.suffix != ".png":
            path.write_bytes(b"\xef\xbb\xbf" + path.read_text().replace("\n", "\r\n").encode())
    assert boxes(data) == clean


@pytest.mark.parametrize("make", WRITERS)
def test_images_may_be_elsewhere(tmp_path, make):
    data = make(tmp_path / "data")
    clean = boxes(data)
    shutil.move(scan(data).image_root, tmp_path / "moved")
    with pytest.raises(BoxsegError, match="--images"):
        boxes(data)
    assert boxes(data, images=tmp_path / "moved") == clean


@pytest.mark.parametrize("make", WRITERS)
def test_a_damaged_file_never_raises_a_foreign_error(tmp_path, make):
    data = make(tmp_path, 1)
    target = next(path for suffix in ("xml", "json", "csv", "txt") for path in tmp_path.rglob(f"*.{suffix}"))
    original = target.read_bytes()

    @given(
        st.integers(0, len(original)),
        st.integers(0, 9),
        st.sampled_from([b"", b"-", b"null", b"[]", b'"', b"\xff", b"1e999"]),
    )
    def damage(at, length, filler):
        target.write_bytes(original[:at] + filler + original[at + length :])
        try:
            read = boxes(data)
        except BoxsegError as error:
            assert str(tmp_path) in str(error)
        else:
            assert all(0 <= x0 < x1 <= 96 and 0 <= y0 < y1 <= 64 for _, x0, y0, x1, y1 in read)

    damage()


def test_voc_as_annotation_tools_write_it(root):
    part = voc_object("head", 1, 1, 5, 5).replace("object>", "part>")
    objects = [
        voc_object("Käfer", 0, 45.7, 200, 60, part),
        voc_object("käfer ", 20, 30, 11, 21, "<difficult>1</difficult>"),
    ]
    size = "<filename>wrong</filename><size><width>0</width><height>0</height></size>"
    write(root / "images" / "a.xml", f"<annotation>{size}{''.join(objects)}</annotation>")
    assert boxes(root / "images") == [("Käfer", 0, 44.7, 96, 60), ("Käfer", 10, 20, 20, 30)]
    assert [box.difficult for box in scan(root / "images").samples[0].boxes] == [False, True]


def test_voc_lists_are_looked_up_in_segmentation_then_main(tmp_path):
    fabricate.voc(tmp_path, 3, names=("cat", "dog"))
    write(tmp_path / "ImageSets/Main/train.txt", "im0\n")
    write(tmp_path / "ImageSets/Main/cat_val.txt", "im0 -1\nim1  1\n")
    assert [len(scan(tmp_path, split).samples) for split in ("train", "Main/train", "cat_val")] == [3, 1, 1]
    assert {box.label for box in scan(tmp_path).samples[0].boxes} == {8, 12}
    with pytest.raises(BoxsegError, match="no split 'test'; it has train"):
        scan(tmp_path, "test")


def test_unusable_boxes_are_named_and_the_others_stay(root):
    data = write(root / "b.csv", "filename,xmin,ymin,xmax,ymax\na.jpg,5,5,5,9\na.jpg,100,0,120,9\na.jpg,9,9,1,1\n")
    assert boxes(data) == [("object", 1, 1, 9, 9)]
    assert [p.severity for p in scan(data).problems] == ["note", "box left out", "box left out", "note"]


@pytest.mark.parametrize(
    "text",
    [
        "My boxes;;\n\nFile Name;Label;X Min;Y Min;X Max;Y Max\na.jpg;cat;1,5;2;11,5;22\n;;;;;\n",
        "image,class,x,y,w,h\nC:\\data\\A.JPG,cat,1.5,2,10,20\n",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na,96,64,cat,1.5,2,11.5,22\n",
        "file,width,height,class,x (center),y (center),box_width,box_height\na.jpg,96,64,cat,6.5,12,10,20\n",
        "file,class,xmin,ymin,xmax,ymax,width,height\na.jpg,cat,1.5,2,11.5,22,10,20\n",
        "file\tname\tcx\tcy\tw\th\na.jpg\tcat\t6.5\t12\t10\t20\n",
        "file,label,x1,y1,x2,y2\na.jpg,cat,0.015625,0.03125,0.119791667,0.34375\n",
    ],
)
def test_csv_dialects(root, text):
    assert boxes(write(root / "b.csv", text)) == [("cat", 1.5, 2, 11.5, 22)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('file,x,y,w,h\na.jpg,"1,234",2,3,4\n', "line 2.*thousands"),
        ("file,x,y,w,h\na.jpg,0.5,0.5,0.2,0.2\n", "centre or the corner"),
        ("file,x,y,w,h\na.jpg,1,5,2,3,4\n", "more cells"),
        ("file,x,y,w,h\na.jpg,one,2,3,4\n", "x must be a number, not 'one'"),
        ("a.jpg,1,2,3,4\n", "no header"),
        ("file,x (%),y (%),w (%),h (%)\na.jpg,1,2,3,4\n", "no header"),
        ("file,source,x,y,w,h\na.jpg,farm,1,2,3,4\n", "if source is one.*--columns class=source"),
        ("a.jpg,1,2,30,40,cat\n", "corners or a corner and a size"),
        ("file,class,x,y,w,h,split\na.jpg,cat,1,2,3,4,train\na.jpg,cat,5,6,7,8,Test\n", "an earlier row in train"),
        ("file,x,y,width,height,bw,bh\na.jpg,9,9,96,64,5,5\n", "its image's size"),
    ],
)
def test_ambiguous_csv_names_the_cause(root, text, cause):
    with pytest.raises(BoxsegError, match=cause):
        boxes(write(root / "b.csv", text))


def test_yolo_rows_are_decided_one_by_one(root):
    write(root / "classes.txt", "no\n007\n")
    write(root / "labels/a.txt", "0 0.5 0.5 1.0004 1\n\n1 0.5 0.5 0.5 0.5 0.9\n1 0.25 0.25 0.75 0.25 0.5 0.5\n")
    assert boxes(root) == [("no", 0, 0, 96, 64), ("007", 24, 16, 72, 48), ("007", 24, 16, 72, 32)]


def test_yolo_keypoints_are_never_a_polygon(root):
    write(root / "labels/a.txt", "0 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.6 1\n")
    with pytest.raises(BoxsegError, match="pose"):
        boxes(root)
    write(root / "data.yaml", "train: images\nnames: {0: no}\nkpt_shape: [2, 3]\n")
    assert boxes(root) == [("no", 24, 16, 72, 48)]


def test_roboflow_layout(tmp_path):
    for split in ("train", "valid"):
        save(tmp_path / split / "images/a.jpg", scene(0)[0])
        write(tmp_path / split / "labels/a.txt", "0 0.5 0.5 1 1")
    write(tmp_path / "data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [a]")
    assert [sample.name for sample in load_dataset(tmp_path).samples] == ["train/images/a", "valid/images/a"]
    assert [sample.name for sample in load_dataset(tmp_path, "val").samples] == ["valid/images/a"]


def test_an_empty_label_file_differs_from_a_missing_one(tmp_path):
    data = fabricate.yolo(tmp_path, 3)
    write(tmp_path / "labels/train/im0.txt", "")
    (tmp_path / "labels/train/im1.txt").unlink()
    assert [(len(s.boxes), s.annotated) for s in scan(data).samples] == [(0, True), (0, False), (2, True)]


def one_image_coco(root, *images):
    rows = [{"id": f"i{k}", **image} for k, image in enumerate(images)]
    return write(root / "c.json", json.dumps({"images": rows, "annotations": [], "categories": []}))


@pytest.mark.parametrize(
    ("size", "upright"), [({}, True), ({"width": 64, "height": 96}, True), ({"width": 96, "height": 64}, False)]
)
def test_the_stated_size_decides_exif_rotation(root, size, upright):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(scene(0)[0]).save(root / "images/a.jpg", exif=exif)
    (sample,) = scan(one_image_coco(root, {"file_name": "a.jpg", **size})).samples
    assert (sample.upright, sample.shape) == (upright, (96, 64) if upright else (64, 96))


def test_names_neither_collide_nor_leave_the_folder(root):
    save(root / "images/a.png", scene(0)[0])
    save(root / "x.png", scene(0)[0])
    with pytest.raises(BoxsegError, match="would share a mask"):
        load_dataset(one_image_coco(root, {"file_name": "a.jpg"}, {"file_name": "a.png"}))
    assert [s.name for s in scan(one_image_coco(root, {"file_name": "../x.png"})).samples] == ["x"]


def test_true_class_maps_agree_across_formats(tmp_path):
    datasets = [scan(make(tmp_path / make.__name__, 1)) for make in (fabricate.voc, fabricate.coco, fabricate.sbd)]
    voc, coco, sbd = (true_semantic(data.samples[0], data.classes) for data in datasets)
    assert (voc == coco).all()
    assert (np.array([0, 8, 12])[voc] == sbd).all()


def test_the_real_data_sets_read_cleanly(real_data):
    assert boxes(real_data / "polyps/boxes.csv") == boxes(real_data / "polyps/instances.json")
    assert len(scan(real_data / "voc2007", "val").samples) == 213
    assert not scan(real_data / "yolo").problems


@pytest.mark.parametrize("other", ["images/masks/b.png", "images/b.jpg"])
def test_a_missing_image_is_not_replaced_by_a_namesake(root, other):
    save(root / other, scene(1)[0])
    dataset = scan(one_image_coco(root, {"file_name": "a.jpg"}, {"file_name": "cam2/b.jpg"}))
    assert ([s.name for s in dataset.samples], [p.severity for p in dataset.problems]) == (["a"], ["image skipped"])


def test_a_missing_split_is_not_replaced_by_another(tmp_path):
    data = fabricate.yolo(tmp_path)
    write(data, data.read_text() + "test: test/images")
    with pytest.raises(BoxsegError, match="does not exist"):
        load_dataset(data, "test")
    with pytest.raises(BoxsegError, match="--images"):
        load_dataset(one_image_coco(tmp_path, {"file_name": "im0.png"}).rename(tmp_path / "instances_val.json"))


def test_keypoints_with_confidences_are_recognised_over_the_data_set(root):
    write(root / "labels/a.txt", "0 .5 .5 .4 .4 .45 .45 .98 .55 .5 .87\n" * 3)
    with pytest.raises(BoxsegError, match="pose"):
        boxes(root)
