"""The layouts that CVAT, Label Studio, labelImg, Roboflow and Ultralytics export, as their docs give them."""

import json
import re
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boxseg
import fabricate
from boxseg import BoxsegError
from boxseg.datamodules.formats.registry import scan
from boxseg.engine.data import load_dataset
from fabricate import NAMES, scene, scenes, voc_object, write

EXPECTED = [(NAMES[kind], *box) for seed in range(2) for kind, box, _ in scene(seed)[1]]


def boxes(data, split=None):
    dataset = load_dataset(data, split)
    samples = sorted(dataset.samples, key=lambda sample: sample.path.stem[-3:])
    return [(dataset.classes.titles[b.label], *np.round(b.corners, 2)) for sample in samples for b in sample.boxes]


def coco_text(pictures, categories, name="{}.png", **more):
    document = {"images": [], "annotations": [], "categories": categories}
    for id, (stem, objects) in enumerate(pictures):
        document["images"].append({"id": id, "file_name": name.format(stem), "width": 96, "height": 64})
        for kind, (x0, y0, x1, y1), _ in objects:
            row = {"image_id": id, "category_id": categories[kind - 2]["id"], "bbox": [x0, y0, x1 - x0, y1 - y0]}
            document["annotations"].append(row | {"id": len(document["annotations"]), "segmentation": []} | more)
    return json.dumps(document)


def yolo_text(objects):
    return "".join(
        f"{k} {(a + c) / 192} {(b + d) / 128} {(c - a) / 96} {(d - b) / 64}\n" for k, (a, b, c, d), _ in objects
    )


def create_ml(stem, objects):
    rows = [
        {"label": NAMES[k], "coordinates": {"x": (a + c) / 2, "y": (b + d) / 2, "width": c - a, "height": d - b}}
        for k, (a, b, c, d), _ in objects
    ]
    return {"image": f"{stem}.png", "verified": False, "annotations": rows}


def regions(objects):
    return [
        {
            "x": a / 0.96,
            "y": b / 0.64,
            "width": (c - a) / 0.96,
            "height": (d - b) / 0.64,
            "rotation": 0,
            "rectanglelabels": [NAMES[k]],
        }
        for k, (a, b, c, d), _ in objects
    ]


SIZE = {"original_width": 96, "original_height": 64}
CATEGORIES = [{"id": k + 1, "name": name, "supercategory": "shapes"} for k, name in enumerate(NAMES)]


def cvat_images(root):
    rows = [
        f'<image id="0" name="{stem}.png" width="96" height="64"><tag label="disc"/>'
        + "".join(
            f'<box label="{NAMES[k]}" xtl="{a}.00" ytl="{b}" xbr="{c}" ybr="{d}"/>' for k, (a, b, c, d), _ in objects
        )
        + "</image>"
        for stem, objects in scenes(root / "images", 2)
    ]
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    write(
        root / "annotations.xml",
        f"<annotations><meta><job><labels>{labels}</labels></job></meta>{''.join(rows)}</annotations>",
    )


def cvat_coco(root):
    for seed, subset in enumerate(("Train", "Validation")):
        text = coco_text(
            scenes(root / "images" / subset, 1, seed), CATEGORIES, attributes={"occluded": False, "rotation": 0.0}
        )
        write(root / f"annotations/instances_{subset}.json", text)


def cvat_yolo(root):
    for seed, subset in enumerate(("train", "valid")):
        for stem, objects in scenes(root / f"obj_{subset}_data", 1, seed):
            write(root / f"obj_{subset}_data/{stem}.txt", yolo_text(objects))
            write(root / f"{subset}.txt", f"data/obj_{subset}_data/{stem}.png\n")
    write(root / "obj.names", "disc\nsquare\n")
    write(root / "obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n")


def cvat_ultralytics(root):
    for seed, subset in enumerate(("Train", "Validation")):
        for stem, objects in scenes(root / "images" / subset, 1, seed):
            write(root / f"labels/{subset}/{stem}.txt", yolo_text(objects))
            write(root / f"{subset}.txt", f"data/images/{subset}/{stem}.png\n")
    write(root / "data.yaml", "Train: Train.txt\nValidation: Validation.txt\nnames:\n  0: disc\n  1: square\npath: .\n")


def cvat_voc(root):
    fabricate.voc(root, 2)
    write(
        root / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\ndisc:250,50,83::\nsquare:5,9,1::\n"
    )
    for mask in root.glob("Segmentation*/*.png"):
        fabricate.save(mask, scene(0)[0])


def label_studio_json(root):
    tasks = [
        {
            "data": {"image": f"/data/upload/7/0a1b2c3d-{stem}.png"},
            "annotations": [
                {
                    "result": [
                        {"id": str(k), "type": "rectanglelabels", "value": v, **SIZE}
                        for k, v in enumerate(regions(objects))
                    ]
                },
                {"result": [], "was_cancelled": True},
            ],
        }
        for stem, objects in scenes(root / "images", 2)
    ]
    return write(root / "project-7.json", json.dumps(tasks))


def label_studio_min(root):
    tasks = [
        {"image": f"/data/local-files/?d=my%20images/{stem}.png", "label": [v | SIZE for v in regions(objects)]}
        for stem, objects in scenes(root / "my images", 2)
    ]
    return write(root / "project-7.json", json.dumps(tasks))


def label_studio_coco(root):
    write(
        root / "result.json", coco_text(scenes(root / "images", 2), CATEGORIES, "../../media/upload/7/{}.png", ignore=0)
    )


def label_studio_yolo(root):
    for stem, objects in scenes(root / "images", 2):
        write(root / f"labels/{stem}.txt", yolo_text(objects))
    write(root / "classes.txt", "disc\nsquare\n")
    write(root / "notes.json", json.dumps({"categories": CATEGORIES}))


def label_img_voc(root):
    for stem, objects in scenes(root, 2):
        rows = "".join(voc_object(NAMES[k], a + 1, b + 1, c, d) for k, (a, b, c, d), _ in objects)
        write(
            root / f"{stem}.xml",
            f'<annotation verified="yes"><path>C:\\Users\\me\\{stem}.png</path>{rows}</annotation>',
        )


def label_img_yolo(root):
    for stem, objects in scenes(root, 2):
        write(root / f"{stem}.txt", yolo_text(objects))
    write(root / "classes.txt", "disc\nsquare\n")


def label_img_create_ml(root):
    for stem, objects in scenes(root, 2):
        write(root / f"{stem}.json", json.dumps([create_ml(stem, objects)]))


def roboflow_coco(root):
    for seed, split in enumerate(("train", "valid")):
        categories = [{"id": 0, "name": "shapes", "supercategory": "none"}, *CATEGORIES]
        write(root / split / "_annotations.coco.json", coco_text(scenes(root / split, 1, seed), categories))


def roboflow_csv(root):
    for seed, split in enumerate(("train", "valid")):
        rows = [
            f"{stem}.png,96,64,{NAMES[k]},{a},{b},{c},{d}\n"
            for stem, found in scenes(root / split, 1, seed)
            for k, (a, b, c, d), _ in found
        ]
        write(root / split / "_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n\n" + "".join(rows))


def roboflow_create_ml(root):
    for seed, split in enumerate(("train", "valid")):
        write(
            root / split / "_annotations.createml.json",
            json.dumps([create_ml(*each) for each in scenes(root / split, 1, seed)]),
        )


def roboflow_voc(root):
    label_img_voc(root / "train")
    (root / "valid").mkdir()
    for file in list(root.glob("train/im1.*")):
        shutil.move(file, root / "valid")


def ultralytics(root):
    for seed, split in enumerate(("train", "val")):
        for stem, objects in scenes(root / "images" / split, 1, seed):
            write(root / f"labels/{split}/{stem}.txt", yolo_text(objects))
    text = "path: ../datasets/shapes\ntrain: images/train\nval: images/val\ntest:\nnames: [disc, square]\n"
    return write(root / "shapes.yaml", text)


WITH_SPLITS = [
    cvat_coco,
    cvat_yolo,
    cvat_ultralytics,
    roboflow_coco,
    roboflow_csv,
    roboflow_create_ml,
    roboflow_voc,
    ultralytics,
]
LAYOUTS = [
    *WITH_SPLITS, cvat_images, cvat_voc, label_studio_json, label_studio_min, label_studio_coco, label_studio_yolo,
    label_img_voc, label_img_yolo, label_img_create_ml,
]  # fmt: skip


@pytest.mark.parametrize("saved_on", ["linux", "windows", "macos"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_gives_its_boxes(tmp_path, layout, saved_on):
    data = layout(root := tmp_path / "Käfer set") or root
    for path in [path for path in root.rglob("*") if path.is_file()]:
        if saved_on == "macos":
            path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
            write(root / "__MACOSX" / path.relative_to(root), "\0")
        elif saved_on == "windows" and path.suffix != ".png":
            path.write_bytes(b"\xef\xbb\xbf" + path.read_text().replace("\n", "\r\n").encode())
            write(path.with_name("Thumbs.db"), "\0")
    assert boxes(data) == EXPECTED
    assert scan(data).classes.names == NAMES
    assert not [problem for problem in scan(data).problems if problem.severity != "note"]
    if layout in WITH_SPLITS:
        assert boxes(data, "train") + boxes(data, "val") == boxes(data, "Train") + boxes(data, "valid") == EXPECTED


XML = '<box xtl="20" ytl="20" xbr="40" ybr="30" rotation="90" '
STUDIO = json.dumps({"x": 50, "y": 25, "width": 25, "height": 25, "rotation": 90} | SIZE) + ", "
COCO = '{"id": 9, "image_id": 0, "category_id": 1, "bbox": [20, 20, 20, 10], "attributes": {"rotation": 270}}, '


@pytest.mark.parametrize(
    ("layout", "file", "plain", "turned", "expected"),
    [
        (cvat_images, "annotations.xml", "<tag ", XML, (25, 15, 35, 35)),
        (label_studio_min, "project-7.json", 'label": [', f'label": [{STUDIO}', (32, 16, 48, 40)),
        (cvat_coco, "annotations/instances_Train.json", 'ations": [', f'ations": [{COCO}', (25, 15, 35, 35)),
    ],
)
def test_a_turned_box_gives_its_extent(tmp_path, layout, file, plain, turned, expected):
    data = layout(tmp_path) or tmp_path
    write(tmp_path / file, (tmp_path / file).read_text().replace(plain, turned, 1))
    assert boxes(data)[0][1:] == expected


def test_a_shape_with_no_area_is_named(tmp_path):
    cvat_images(tmp_path)
    write(file := tmp_path / "annotations.xml", file.read_text().replace("<tag ", '<polyline points="1,1;9,9" ', 1))
    assert [(problem.severity, "polyline" in problem.cause) for problem in scan(tmp_path).problems] == [
        ("box left out", True)
    ]


JUNK = st.sampled_from(["", "null", "[]", "{}", "-1", "1e999", '"x"', "\0", "<", '"', "\n", "[[1]]", "true", ";", "0"])


@pytest.mark.parametrize("layout", [*LAYOUTS, fabricate.coco_panoptic])
def test_a_damaged_export_gives_our_own_error(tmp_path, layout):
    data = layout(tmp_path) or tmp_path
    texts = {path: path.read_text() for path in sorted(tmp_path.rglob("*.*")) if path.suffix != ".png"}

    @settings(max_examples=40)
    @given(st.sampled_from(list(texts)), st.integers(0, 9999), JUNK)
    def damage(path, place, junk):
        tokens = re.findall(r'"[^"]*"|\[[^][]*]|[\w.]+|\W', texts[path])
        worthy = [k for k, token in enumerate(tokens) if token.strip(" :,")]
        tokens[worthy[place % len(worthy)]] = junk
        write(path, "".join(tokens))
        try:
            with suppress(BoxsegError):
                for sample in scan(data).samples:
                    assert all(0 <= x0 < x1 <= 96 and 0 <= y0 < y1 <= 64 for x0, y0, x1, y1 in sample.corners)
        finally:
            write(path, texts[path])

    damage()


def studio(root, *results, **more):
    fabricate.save(root / "photos/a.png", scene(0)[0])
    rows = [{"id": id, "value": value, **SIZE} for id, value in results]
    task = {"data": {"image": "/data/upload/1/0a1b2c3d-a.png", **more}, "annotations": [{"result": rows}]}
    return write(root / "project.json", json.dumps([task]))


def test_label_studios_regions_keep_their_classes(tmp_path):
    box, oval = {"x": 0, "y": 0, "width": 50, "height": 50}, {"x": 50, "y": 50, "radiusX": 25, "radiusY": 25}
    data = studio(tmp_path, ("a", box), ("a", box | {"labels": ["cat"]}), ("b", oval), ("b", {"choices": ["dog"]}))
    assert boxes(data) == [("cat", 0, 0, 48, 32), ("dog", 24, 16, 72, 48)]
    with pytest.raises(BoxsegError, match="one class only"):
        boxes(studio(tmp_path, ("a", box | {"labels": ["cat", "dog"]})))
    with pytest.raises(BoxsegError, match="names 2 images"):
        boxes(studio(tmp_path, ("a", box), reference="b.png"))


@pytest.mark.parametrize(
    ("layout", "name", "text", "outcome"),
    [
        (label_img_yolo, "gone.txt", "0 .5 .5 .2 .2", "image skipped"),
        (label_img_create_ml, "gone.json", "[]", "image skipped"),
        (label_img_voc, "extra.txt", "0 .5 .5 .2 .2", "error"),
        (label_img_voc, "extra.txt", "A caption.", "note"),
        (label_img_voc, "result.json", "[]", "note"),
        (cvat_ultralytics, "runs/best.xml", "<net/>", "note"),
    ],
)
def test_a_stray_file_is_named_or_harmless(tmp_path, layout, name, text, outcome):
    layout(tmp_path)
    fabricate.save(tmp_path / "extra.png", scene(0)[0])
    write(tmp_path / name, text)
    dataset = scan(tmp_path)
    assert {problem.severity for problem in dataset.problems} | {"note"} == {outcome, "note"}
    assert sum(len(sample.boxes) for sample in dataset.samples) == len(EXPECTED)


@pytest.mark.parametrize(("to", "name"), [("yolo", "train"), ("yolo", "images"), ("voc", "val"), ("coco", "labels")])
@pytest.mark.parametrize("layout", [label_img_yolo, label_img_voc, label_img_create_ml])
def test_a_conversion_inside_the_data_is_not_read_back(tmp_path, layout, to, name):
    layout(root := tmp_path / "data")
    boxseg.convert(boxseg.label(root, tmp_path / "labels", method="box-i"), root / name, to=to)
    assert [sample.path for sample in scan(root).samples] == [root / "im0.png", root / "im1.png"]
