import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import boxseg
import fabricate
from boxseg.engine.recipes import PANOPTIC_FOLDER, recipe_names
from boxseg.inference.panoptic.partitioner import Partitioner
from boxseg.io.run_lengths import encode_whole
from boxseg.structures.masks import BoxMask
from boxseg.structures.panoptic_recipe import PanopticRecipe, SearchSettings
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window
from fabricate import iou, scene, write


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return fabricate.coco_panoptic(tmp_path_factory.mktemp("coco"))


def read(folder):
    """panoptic.json, and each image's ids decoded as COCO's own tools do it."""
    document = json.loads((folder / "panoptic.json").read_text())
    files = (folder / "panoptic" / row["file_name"] for row in document["annotations"])
    return document, [np.asarray(Image.open(file), int) @ [1, 256, 65536] for file in files]


def test_the_output_is_coco_panoptic_with_the_inputs_ids(data, tmp_path):
    out = boxseg.panoptic(data, tmp_path, detections=data, known="disc", animate="im1").path
    document, maps = read(out)
    assert [(row["id"], row["name"]) for row in document["categories"]] == [(3, "disc"), (7, "unknown")]
    assert [row["image_id"] for row in document["annotations"]] == [10, 11, 12]
    for seed, (row, ids) in enumerate(zip(document["annotations"], maps, strict=True)):
        assert {each["id"]: each["area"] for each in row["segments_info"]} == dict(
            zip(*np.unique(ids, return_counts=True), strict=True)
        )
        for kind, _, true in scene(seed)[1]:
            best = max(row["segments_info"], key=lambda each: iou(ids == each["id"], true))
            assert (best["category_id"], iou(ids == best["id"], true) > 0.8) == ((3, 7)[kind], True)
    scores = boxseg.evaluate(out, data)
    assert (scores.known_f1_75, scores.unknown_f1_50 > 0.3) == (1, True)
    assert boxseg.evaluate(out, data, known="disc,square").known_f1_50 == pytest.approx(2 * 3 / (3 + 6))
    assert Image.open(out / "search.gif").n_frames > 5
    assert boxseg.report(out).stat().st_size > 5000


def test_a_detection_explains_one_region_and_a_duplicate_is_rejected(tmp_path):
    (image, objects), rows = scene(0), []
    fabricate.save(tmp_path / "photos/a.png", image)
    for name, score in (("cat", 0.6), ("dog", 0.95)):
        code = encode_whole(objects[0][2])
        rows.append(
            {
                "image_id": "a",
                "category_name": name,
                "score": score,
                "segmentation": code | {"counts": code["counts"].decode()},
            }
        )
    out = boxseg.panoptic(
        tmp_path / "photos", tmp_path / "out", detections=write(tmp_path / "d.json", json.dumps(rows))
    ).path
    document, (ids,) = read(out)
    (known,) = [row for row in document["annotations"][0]["segments_info"] if "score" in row]
    assert (known["category_id"], iou(ids == known["id"], objects[0][2]) > 0.97) == (2, True)
    assert [row.get("rejected") for row in json.loads((out / "instances.json").read_text())["annotations"]] == [
        True,
        None,
    ]
    rows = (boxseg.convert(out, tmp_path / "yolo", to="yolo").parent / "labels/train/a.txt").read_text().splitlines()
    unknown = len(document["categories"]) - 1
    assert [int(row.split()[0]) for row in rows] == [
        1,
        *[unknown] * (len(document["annotations"][0]["segments_info"]) - 1),
    ]


def test_a_partition_does_not_depend_on_its_company(data, tmp_path):
    together = boxseg.panoptic(data, tmp_path / "all", detections="none", seed=3).path
    alone = boxseg.panoptic(data.parents[1] / "val2017/im2.png", tmp_path / "one", detections="none", seed=3).path
    assert (alone / "panoptic/im2.png").read_bytes() == (together / "panoptic/im2.png").read_bytes()


@pytest.mark.parametrize("options", [{"method": "threshold"}, {"method": "paste"}, {"masks_from": "none"}])
def test_bare_boxes_and_the_baselines_find_plain_objects(data, tmp_path, options):
    assert boxseg.evaluate(boxseg.panoptic(data, tmp_path, detections="input", **options), data).known_f1_50 > 0.8


@pytest.mark.parametrize("name", recipe_names(PANOPTIC_FOLDER))
def test_every_recipe_runs_on_nyu(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    data = fabricate.nyu(tmp_path / "nyu")
    out = boxseg.panoptic(data, tmp_path / "out", config=name, split="test", detections="input", known="coco")
    assert {"tv", "couch"} <= {row["name"] for row in read(out.path)[0]["categories"]}
    scores = boxseg.evaluate(out, data, split="test")
    assert (scores.images, 0 <= scores.unknown_f1_50 <= 1) == (1, True)
    assert scores.known_f1_50 == 1 or name not in ("default", "nyu-baseline")


def test_a_class_called_unknown_is_not_ours(tmp_path):
    data = fabricate.coco(tmp_path / "data", 1, ("unknown", "background"))
    document, _ = read(boxseg.panoptic(data, tmp_path / "out", detections="input").path)
    assert [(row["id"], row["name"]) for row in document["categories"]] == [
        (0, "unknown"),
        (7, "background"),
        (8, "__unknown__"),
    ]


@settings(max_examples=15)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["anneal", "threshold", "paste"]), st.integers(0, 99))
def test_a_partition_covers_every_pixel_once(height, width, method, seed):
    rng, shape = np.random.default_rng(seed), (height, width)
    boxes = np.sort(rng.uniform(0, 1, (seed % 4, 2, 2)), 1).reshape(-1, 4) * [width, height, width, height]
    windows = [Window.of(box, shape) for box in boxes]
    masks = [BoxMask(window, rng.random(window.shape) < 0.8) if k else None for k, window in enumerate(windows)]
    partitioner = Partitioner(PanopticRecipe(method, search=SearchSettings(steps=200)), "cpu", seed)
    (partition,) = partitioner(
        [Scene(scene(seed, (70, 70))[0][:height, :width], boxes, scores=rng.random(len(boxes)), masks=masks)]
    )
    assert partition.segments.shape == shape
    assert np.unique(partition.segments).tolist() == list(range(len(partition.detections)))
    known = partition.detections[partition.detections >= 0]
    assert method == "threshold" or len(set(known)) == len(known)


def test_weak_detections_count_once_they_are_asked_for(data, tmp_path):
    found = fabricate.detections(tmp_path / "d.json", range(3), category=lambda kind: {"category_id": 3 + kind})
    write(found, found.read_text().replace("0.9", "0.12").replace("0.8", "0.1"))
    for name, least, f1 in (("default", None, 0), ("all", 0.1, 1)):
        assert (
            boxseg.evaluate(boxseg.panoptic(data, tmp_path / name, detections=found, min_score=least), data).known_f1_50
            == f1
        )
    with pytest.raises(boxseg.BoxsegError, match="names none of the classes"):
        boxseg.panoptic(data, tmp_path / "out", detections="input", known="dsic")
