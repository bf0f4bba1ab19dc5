"""The inputs in `tests/cases`, and siblings of their kinds."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import boxseg
import fabricate
from boxseg import BoxsegError
from boxseg.cli import main
from boxseg.io.images import read_sample
from fabricate import save, scene, voc_object, write

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = {file.parent.name: json.loads(file.read_text()) for file in sorted(CASES.glob("*/expected.json"))}
REFUSALS = {  # the exit status, and words of the message
    "coco-bbox-is-corners": (2, "--columns x0,y0,x1,y1"),
    "csv-image-width-height-resized": (2, "is 32×24, but"),
    "dicom": (2, "a.dcm: reading DICOM needs boxseg's extra"),
    "exif-boxes-in-stored-frame": (2, "but fit the stored one"),
    "heic-among-jpegs": (1, "a.HEIC: is in a format that is not read (HEIC)"),
    "tiff-multipage": (2, "has 3 pages; --page"),
    "yolo-gross-overshoot-silent": (2, "line 1: has 1.3 and 1.7"),
}


def boxes(data, **options):
    findings = boxseg.check(data, **options)
    if errors := findings.dataset.problems_of("error"):
        raise BoxsegError(str(errors))
    titles, samples = findings.dataset.classes.titles, findings.dataset.samples
    return [(titles[box.label], *np.round(box.corners, 2).tolist()) for sample in samples for box in sample.objects]


@pytest.fixture
def root(tmp_path):
    """A folder with one 96×64 image."""
    save(tmp_path / "images" / "a.jpg", scene(0)[0])
    return tmp_path


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in REFUSALS])
def test_a_case_gives_its_boxes(name):
    expected = EXPECTED[name]
    images = CASES / name / expected["args"][1] if "args" in expected else None
    dataset = boxseg.check(CASES / name / expected["entry"], images=images).dataset
    found = [(sample, box) for sample in dataset.samples for box in sample.boxes]
    assert [(sample.path.name, dataset.classes.titles[box.label], box.crowd) for sample, box in found] == [
        (Path(row["image"]).name, row["class"], bool(row.get("iscrowd"))) for row in expected["boxes"]
    ]
    corners = [row["xyxy"] for row in expected["boxes"]]
    np.testing.assert_allclose([box.corners for _, box in found], corners, atol=expected.get("tolerance", 0.01))
    faults = [problem.severity for problem in dataset.problems if problem.severity != "note"]
    assert faults == ["image skipped"] * (name == "yolo-stray-class-number")
    if name.startswith("tiff"):
        picture = read_sample(dataset.samples[0]).mean(2)
        assert picture[14:22, 18:30].mean() > picture[34:, 44:].mean() + 40


@pytest.mark.parametrize("name", REFUSALS)
def test_a_case_is_refused_with_its_cause(name, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    data, (status, cause) = str(CASES / name / EXPECTED[name]["entry"]), REFUSALS[name]
    assert main(["label", data, "--out", str(tmp_path), "--method", "box"]) == status
    assert cause in capsys.readouterr().err
    assert main(["check", data]) == status


def test_an_option_settles_what_was_ambiguous():
    assert boxes(CASES / "coco-bbox-is-corners/c.json", columns="x0,y0,x1,y1")[0] == ("kettle", 30, 20, 50, 40)
    assert boxes(CASES / "coco-bbox-is-corners/c.json", columns="x,y,w,h")[0] == ("kettle", 30, 20, 64, 48)
    assert boxes(CASES / "tiff-multipage/boxes.csv", page=2) == [("kettle", 8, 6, 40, 30)]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a.jpg,cat,10,20,30,15\n", "file,class,x,y,w,h"),
        ("n;pic;what;l;t;r;b\n7;a.jpg;cat;10;20;40;35\n", "_,file,class,x0,y0,x1,y1"),
        ("pic,what,l,t,r,b\na.jpg,cat,10,20,40,35\n", "file=pic,class=what,x0=l,y0=t,x1=r,y1=b"),
        ('file,class,bbox\na.jpg,cat,"(10, 20, 40, 35)"\n', "x0,y0,x1,y1"),
        ("file,species,x,y,w,h\na.jpg,cat,10,20,30,15\n", None),
        ("file,class,x,y,w,h,confidence,set\na.jpg,cat,10,20,30,15,87,kitchen\n", None),
        ("file,class,cx,cy,w,h,angle\na.jpg,cat,25,27.5,15,30,90\n", "degrees=angle"),
        ('id,n,bbox,kind\na,1,"[10, 20, 30, 15]",cat\n', "file,_,bbox,class"),
    ],
)
def test_columns_say_what_a_table_holds(root, text, columns):
    assert boxes(write(root / "b.csv", text), columns=columns) == [("cat", 10, 20, 40, 35)]


def test_a_tables_scores_are_kept_and_a_class_with_no_box_is_no_negative(root):
    save(root / "images/b.jpg", scene(1)[0])
    data = write(root / "b.csv", "file,class,x,y,w,h,score\na.jpg,cat,1,2,3,4,0.4\nb.jpg,car,,,,,\n")
    dataset = boxseg.check(data).dataset
    assert [[box.score for box in sample.boxes] for sample in dataset.samples] == [[0.4]]
    assert "has the class car but no box" in dataset.problems_of("image skipped")[0].cause


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        ("0 0.5 0.5 0.25 0.25 17", None, (36, 24, 60, 40)),
        ("0 0.5 0.5 0.25 0.25 1", None, (36, 24, 60, 40)),
        ("0 2 0.5 0.5 0.25 0.25", None, (36, 24, 60, 40)),
        ("0 0.375 0.375 0.625 0.375 0.625 0.625 0.375 0.625 0.9 12", None, (36, 24, 60, 40)),
        ("0 0.5 0.5 0.25 0.25 1.5707963", "class,cx,cy,w,h,angle", (40, 20, 56, 44)),
        ("0 0.5 0.5 0.25 0.25 90", "class,cx,cy,w,h,degrees", (40, 20, 56, 44)),
    ],
)
def test_tracked_and_turned_yolo_rows(root, rows, columns, expected):
    write(root / "labels/a.txt", rows)
    assert boxes(root, columns=columns) == [("0", *expected)]


@pytest.mark.parametrize("angles", [(0.7, 0.0), (0.7, -0.3), (0.7, 1.2), (90, 45), (12, -31)])
def test_an_angle_is_not_taken_for_a_score_or_a_track(root, angles):
    write(root / "labels/a.txt", "".join(f"0 0.5 0.5 0.25 0.25 {angle}\n" for angle in angles))
    with pytest.raises(BoxsegError, match="turned box"):
        boxes(root)


def test_a_second_yaml_does_not_hide_the_names(tmp_path):
    fabricate.yolo(tmp_path, 1).rename(tmp_path / "shapes.yaml")
    write(tmp_path / "hyp.yaml", "lr0: 0.01\n")
    assert {name for name, *_ in boxes(tmp_path)} == set(fabricate.NAMES)
    write(tmp_path / "other.yaml", "train: images/train\nnames: [a, b]\n")
    with pytest.raises(BoxsegError, match="name other classes"):
        boxes(tmp_path)


def test_a_split_under_an_unknown_name_is_not_dropped(tmp_path):
    shutil.copytree(CASES / "yolo-val-folder-renamed/d", tmp_path / "d")
    (tmp_path / "d/val").rename(tmp_path / "d/holdout")
    with pytest.raises(BoxsegError, match="was it renamed"):
        boxes(tmp_path / "d")


def test_many_undeclared_classes_mean_a_wrong_list(tmp_path):
    write(fabricate.yolo(tmp_path, 5), "train: images/train\nnames: [disc]\n")
    with pytest.raises(BoxsegError, match="is the list of classes the right one"):
        boxes(tmp_path)


def test_two_formats_in_a_folder_must_agree(root):
    write(root / "images/a.xml", f"<annotation>{voc_object('cat', 37, 25, 60, 40)}</annotation>")
    write(root / "images/a.txt", "0 0.5 0.5 0.25 0.25")
    assert boxes(root / "images") == [("cat", 36, 24, 60, 40)]
    write(root / "images/a.txt", "0 0.25 0.5 0.25 0.25")
    with pytest.raises(BoxsegError, match="--format voc or --format yolo"):
        boxes(root / "images")
    assert boxes(root / "images", format="yolo") == [("0", 12, 24, 36, 40)]


def test_boxes_of_larger_images_are_refused(root):
    data = write(root / "b.csv", "file,x0,y0,x1,y1\na.jpg,60,40,160,100\na.jpg,80,10,150,60\na.jpg,5,5,30,30\n")
    with pytest.raises(BoxsegError, match="2 of 3 boxes reach far outside"):
        boxes(data)
    assert len(boxes(data, format="csv")) == 3


def test_labelmes_shapes_and_groups(root):
    def shape(kind, points, label="cat", group=None):
        return {"label": label, "shape_type": kind, "points": points, "group_id": group}

    shapes = [
        shape("circle", [[20, 20], [23, 24]]),
        shape("polygon", [[40, 5], [50, 5], [45, 15]], group=1),
        shape("polygon", [[60, 20], [70, 20], [65, 30]], group=1),
        shape("point", [[3, 3]]),
        shape("rectangle", [[0, 40], [9, 50]], label="__ignore__"),
    ]
    write(root / "json/a.json", json.dumps({"shapes": shapes, "imagePath": "..\\images\\renamed.jpg"}))
    assert boxes(root) == [("cat", 15, 15, 25, 25), ("cat", 40, 5, 70, 30)]
    assert [box.crowd for box in boxseg.check(root).dataset.samples[0].boxes] == [False, False, True]


def test_labelmes_boxes_stay_with_their_own_folder(tmp_path):
    text = json.dumps({"shapes": [{"label": "cat", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"}]})
    for folder in ("train", "val"):
        save(tmp_path / folder / "images/1.jpg", scene(0)[0])
        write(tmp_path / folder / "json/1.json", text)
    assert len(boxes(tmp_path)) == 2
    (tmp_path / "val/images/1.jpg").unlink()
    assert [problem.severity for problem in boxseg.check(tmp_path).problems] == ["image skipped"]


def test_via_asks_which_attribute_is_the_class(root):
    ellipse = {"name": "ellipse", "cx": 40, "cy": 30, "rx": 20, "ry": 10, "theta": np.pi / 2}
    region = {"shape_attributes": ellipse, "region_attributes": {"kind": {"cat": True}, "light": "dim"}}
    data = write(
        root / "p.json", json.dumps({"_via_img_metadata": {"x": {"filename": "a.jpg", "regions": {"0": region}}}})
    )
    with pytest.raises(BoxsegError, match="--columns class=NAME"):
        boxes(data)
    assert boxes(data, columns="class=kind") == [("cat", 30, 10, 50, 50)]


def test_kittis_dont_care_is_ignored_and_dotas_header_skipped(root):
    rest = "1 1 1 1 1 1 1"
    write(root / "labels/a.txt", f"Car 0 0 1 10 20 40 35 {rest}\nDontCare -1 -1 -10 50 20 60 30 {rest}\n")
    assert (boxes(root), boxseg.check(root).dataset.classes.names) == ([("Car", 10, 20, 40, 35)], ("Car",))
    write(root / "labels/a.txt", "imagesource:GoogleEarth\ngsd:0.14\n25 20 40 27 25 35 10 27 small-vehicle 1\n")
    assert boxes(root) == [("small-vehicle", 10, 20, 40, 35)]


def test_megadetectors_hopeless_detections_are_left_out(root):
    rows = [{"category": "1", "conf": conf, "bbox": [0.25, 0.25, 0.5, 0.5]} for conf in (0.9, 0.02)]
    document = {"images": [{"file": "a.jpg", "detections": rows}], "detection_categories": {"1": "animal"}}
    assert boxes(write(root / "md.json", json.dumps(document))) == [("animal", 24, 16, 72, 48)]


@pytest.mark.parametrize(
    "name", ["labelme-json", "via-json", "megadetector-json", "hf-imagefolder-jsonl", "cvat-for-video"]
)
@pytest.mark.parametrize("junk", ["null", "[]", '"x"', "{}"])
def test_a_damaged_file_of_a_newer_format_gives_our_own_error(name, junk, tmp_path):
    shutil.copytree(CASES / name, tmp_path / name, ignore=shutil.ignore_patterns("expected.json"))
    file = next(path for path in sorted(tmp_path.rglob("*")) if path.suffix in (".json", ".jsonl", ".xml"))
    for damaged in fabricate.with_each_value_replaced(file.read_text(), junk):
        write(file, damaged)
        try:
            assert all(0 <= x0 < x1 <= 64 for _, x0, _, x1, _ in boxes(tmp_path / name / EXPECTED[name]["entry"]))
        except BoxsegError as error:
            assert name in str(error)


@pytest.mark.parametrize(("name", "cause"), [("boxes.xlsx", "save it as CSV"), ("s3://bucket/data", "is a URL")])
def test_what_is_no_data_set_is_named(tmp_path, name, cause):
    with pytest.raises(BoxsegError, match=cause):
        boxseg.check(name if "://" in name else write(tmp_path / name, "PK"))
