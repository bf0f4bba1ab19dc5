"""Full disks, memory that runs out, limits and hostile input. `make bench ONLY=kills` and `ONLY=limits` go further."""

import json
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import boxseg
import fabricate
from boxseg.cli import main
from boxseg.engine.data import load_dataset
from boxseg.io.files import claim
from boxseg.labelgen.registry import create_generator
from boxseg.store.label_folder import LabelFolder
from boxseg.structures import limits
from boxseg.structures.reading import Reading
from boxseg.structures.scene import Scene
from fabricate import TINY, files, scene, write


@pytest.mark.parametrize("command", ["label", "train"])
def test_a_full_disk_gives_a_clear_error_and_the_job_goes_on_later(command, voc, tmp_path):
    options = (
        ["--method", "box"]
        if command == "label"
        else ["--config", "demo", "--labels", "ground-truth", *fabricate.as_options(TINY | {"data.holdout": 0})]
    )
    words, most = [command, voc, "--out", tmp_path, *options], 3000 if command == "label" else 50_000
    full = fabricate.run(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)))
    assert (full.returncode, "cannot be written" in full.stderr, "Traceback" in full.stderr) == (2, True, False)
    assert not list(tmp_path.rglob("*.partial"))
    with pytest.raises(boxseg.BoxsegError, match=r"incomplete|finish it"):
        (LabelFolder if command == "label" else boxseg.load)(tmp_path)
    assert main(list(map(str, words))) == 0


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly(sign, tmp_path):
    data, out = fabricate.table(tmp_path, 150), tmp_path / "out"
    process = subprocess.Popen(
        fabricate.command("label", data, "--out", out, "--method", "grabcut"), stderr=subprocess.PIPE
    )
    while not any(out.glob(".parts/*")) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(sign)
    assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, (out / "instances.json").exists(), list(out.rglob("*.partial"))) == (130, False, [])


def test_a_second_job_on_one_folder_is_refused(voc, tmp_path):
    with claim(tmp_path, "label folder"):
        result = fabricate.run("label", voc, "--out", tmp_path, "--method", "box")
    assert (result.returncode, "another boxseg job" in result.stderr) == (2, True)


def test_a_corrected_instances_file_is_kept(voc, tmp_path):
    file = boxseg.label(voc, tmp_path, method="box").path / "instances.json"
    write(file, corrected := file.read_text().replace('"category_id": 1', '"category_id": 2', 1))
    boxseg.label(voc, tmp_path, method="box")
    assert [path.read_text() for path in tmp_path.glob("edited/instances-*.json")] == [corrected]


def test_changed_detections_redo_their_image_alone(voc, tmp_path):
    found = fabricate.detections(tmp_path / "d.json", (8, 9, 10))
    boxseg.panoptic(voc, tmp_path / "out", split="val", detections=found)
    write(found, found.read_text().replace("0.9", "0.1", 1))
    again = boxseg.panoptic(voc, tmp_path / "out", split="val", detections=found)
    fresh = boxseg.panoptic(voc, tmp_path / "new", split="val", detections=found)
    ours, theirs = (
        {path: re.sub(rb'id": \d+, "(image_id|score)', b"", content) for path, content in files(each.path).items()}
        for each in (again, fresh)
    )
    del ours[Path("manifest.json")], theirs[Path("manifest.json")]
    assert (again.written, ours) == (1, theirs)  # but for the annotation ids, which stay as they were


@pytest.mark.parametrize("method", ["grabcut+", "sam", "box-net"])
def test_running_out_of_memory_shrinks_the_batch(method, tiny_sam, instance_run):
    model = tiny_sam if method == "sam" else instance_run.path
    generator = create_generator(method, device="cpu", offered={"model": model}).inner
    scenes = [
        Scene(image, np.array([box for _, box, _ in objects] * 3, float)) for image, objects in map(scene, (0, 1))
    ]
    batches = getattr(generator, "predictor", generator).batches
    expected, batches.size = generator(scenes), 8
    network = {
        "grabcut+": lambda: generator.boundary_net.network,
        "sam": lambda: generator.network.prompt_encoder.shared_embedding,
    }

    def at_most_two(_, inputs):
        if inputs[0].shape[method == "sam"] > 2 and inputs[0].ndim == 4:
            raise torch.OutOfMemoryError

    with network.get(method, lambda: generator.predictor.network.body)().register_forward_pre_hook(at_most_two):
        shrunk = generator(scenes)
    for found, masks in zip(shrunk, expected, strict=True):
        assert all((a.foreground == b.foreground).mean() > 0.99 for a, b in zip(found, masks, strict=True))
    assert batches.size == 2


def test_what_would_fail_late_fails_before_any_labelling(voc, tmp_path):
    with pytest.raises(boxseg.BoxsegError, match="trainer settings"):
        boxseg.train(voc, tmp_path / "run", config="demo", settings={"trainer.precision": "17"})
    labels = boxseg.label(voc, tmp_path / "labels", method="box")
    (labels.path / "semantic/im7.png").write_bytes(b"")
    with pytest.raises(boxseg.BoxsegError, match=r"im7\.png"):
        boxseg.train(voc, tmp_path / "run", config="demo", labels=labels)
    for seed in range(11):
        fabricate.save(tmp_path / f"maps/im{seed}.png", np.zeros((64, 96 - seed // 9), np.uint8))
    with pytest.raises(boxseg.BoxsegError, match=r"(?s)im10\.png.*im9\.png"):
        boxseg.label(voc, tmp_path / "run", boundaries=tmp_path / "maps")
    assert not (tmp_path / "run").exists()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(60)) + "train: *a60\n"
ENTITIES = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(12))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"images": ' + "[" * 200_000, "nested"),
        ("a.yaml", "names: " + "[" * 5000, "levels"),
        ("a.yaml", BOMB, "aliases"),
        ("a.yaml", "#" * (limits.YAML_BYTES + 1), "MiB"),
        ("a.xml", f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><annotations>&e12;</annotations>', "not valid XML"),
        ("a.csv", "file,x0,y0,x1,y1\n" + "im0.png,1,1,9,9\n" * (limits.BOXES_PER_IMAGE + 1), "the limit is 20,000"),
    ],
    ids=lambda value: value[:12],
)
def test_input_past_a_limit_is_refused(tmp_path, name, text, cause):
    fabricate.save(tmp_path / "im0.png", scene(0)[0])
    with pytest.raises(boxseg.BoxsegError, match=cause):
        load_dataset(write(tmp_path / name, text))


def test_class_names_stay_text_in_the_csv_log(tmp_path):
    import csv

    data = fabricate.coco(tmp_path / "data", 3, ("=1+1", '@x",\n=2'))
    run = boxseg.train(data, tmp_path / "run", config="demo", labels="box", settings=TINY)
    with next(run.path.glob("round-1/logs/*/metrics.csv")).open(newline="") as file:
        header = next(csv.reader(file))
    assert "iou/=1+1" in header
    assert all(cell[0].isalpha() for cell in header)


def test_a_detectors_own_code_is_not_run(tiny_detector, voc, tmp_path):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "code.C", "AutoModelForObjectDetection": "code.M"}}
    write(tmp_path / "model/config.json", json.dumps(config))
    write(tmp_path / "model/code.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(boxseg.BoxsegError, match="cannot be loaded"):
        boxseg.label(voc, tmp_path / "out", detector=tmp_path / "model")
    assert not (tmp_path / "ran").exists()


BOX = st.tuples(st.integers(0, 1), st.integers(0, 90), st.integers(0, 60), st.integers(1, 40), st.integers(1, 40))


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
def test_boxes_survive_labelling_and_conversion(to, tmp_path_factory):
    @settings(max_examples=12)
    @given(st.lists(BOX, min_size=1, max_size=5))
    def round_trip(rows):
        fabricate.save((root := tmp_path_factory.mktemp("trip")) / "a.png", scene(0)[0])
        data = write(
            root / "a.csv", "file,class,x,y,w,h\n" + "".join(f"a.png,c{','.join(map(str, r))}\n" for r in rows)
        )
        labels = boxseg.label(data, root / "labels", method="box", format="csv")  # so that boxes may overhang
        found = load_dataset(boxseg.convert(labels, root / "out", to=to), reading=Reading(format=to))
        given = load_dataset(data, reading=Reading(format="csv"))
        np.testing.assert_allclose(found.samples[0].corners, given.samples[0].corners, atol=0.01)
        assert [found.classes.titles[box.label] for box in found.samples[0].boxes] == [f"c{row[0]}" for row in rows]

    round_trip()


@settings(max_examples=12)
@given(
    st.lists(st.tuples(*[st.floats(0.02, 0.98)] * 2, *[st.floats(0.001, 1)] * 2), min_size=1, max_size=3),
    st.sampled_from(["grabcut+", "mcg", "ellipse", "box-i"]),
)
def test_a_mask_stays_in_its_box_and_is_not_empty(shares, method):
    boxes = np.array([(x, y, x + w, y + h) for x, y, w, h in shares]) * [96, 64, 96, 64]
    for mask, (x0, y0, x1, y1) in zip(boxseg.segment(scene(0)[0], boxes, method), boxes, strict=True):
        y, x = np.nonzero(mask)
        assert len(y)
        assert x0 - 1 < x.min() <= x.max() < x1
        assert y0 - 1 < y.min() <= y.max() < y1


def test_no_finished_or_corrected_mask_is_lost(voc, tmp_path):
    labels = boxseg.label(voc, tmp_path / "labels", method="box").path
    assert boxseg.label(voc, labels, method="box", sample=2).reused == 11
    boxseg.convert(labels, tmp_path / "voc", to="voc")
    shutil.copy(labels / "semantic/im1.png", labels / "semantic/im0.png")
    with pytest.raises(boxseg.BoxsegError, match="choose another --out"):
        boxseg.convert(labels, tmp_path / "voc", to="voc")
    shutil.rmtree(labels / ".parts")
    boxseg.label(voc, labels, method="box")
    assert (labels / "semantic/im0.png").read_bytes() == (labels / "semantic/im1.png").read_bytes()


def test_a_changed_image_is_not_converted_with_its_old_mask(tmp_path):
    labels = boxseg.label(fabricate.table(tmp_path), tmp_path / "labels", method="box")
    shutil.copy(tmp_path / "images/im1.png", tmp_path / "images/im0.png")
    with pytest.raises(boxseg.BoxsegError, match="has changed since"):
        boxseg.convert(labels, tmp_path / "out", to="coco")


def test_odd_names_and_ids_come_back_and_stay_inside_the_output(tmp_path):
    """Declared `Dog` and `dog ` are two classes, `background` is not ours, and ids may be text."""
    data = fabricate.coco(tmp_path / "a/b", 2, ("Dog", "dog "))
    document = json.loads(data.read_text())
    document["categories"].append({"id": "bg", "name": "background"})
    document["annotations"][0]["category_id"] = "bg"
    for image, name in zip(document["images"], ("../../../far.png", str(tmp_path / "absolute.png")), strict=True):
        shutil.move(data.parent / "images" / image["file_name"], data.parent / "images" / name)
        image["file_name"] = name
    for row in (*document["images"], *document["annotations"]):
        row |= {key: f"id-{row[key]}" for key in ("id", "image_id") if key in row}
    before = set(write(data, json.dumps(document)).parents[2].rglob("*"))
    labels = LabelFolder(boxseg.label(data, tmp_path / "out", method="box").path)
    assert all(path.is_relative_to(labels.path) for path in set(tmp_path.rglob("*")) - before)
    assert labels.classes.titles == ("__background__", "Dog", "dog", "background")
    first = labels.samples["far"]
    assert (first.id, first.boxes[0].id, 3 in labels.semantic(first)) == (document["images"][0]["id"], "id-0", True)


def test_ranks_compile_at_once_where_the_install_has_no_cache(voc, tmp_path, monkeypatch):
    """numba falls back to a cache of the user's where it cannot write beside the code; this points it there."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    options = {"method": "grabcut+", "split": "val", "device": "cpu"}
    assert boxseg.label(voc, tmp_path / "first", devices=2, **options).written == 3
    compiled = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/**/*.nb?")}
    assert fabricate.run("label", voc, "--out", tmp_path / "second", *fabricate.as_options(options)).returncode == 0
    assert compiled == {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/**/*.nb?")} != {}


def test_a_requeued_job_goes_on_with_more_devices_and_one_wandb_run(voc, tmp_path):
    options = ["--config", "demo", "--labels", "box", "--wandb", "test", "--device", "cpu"]
    words = ["train", voc, "--out", tmp_path, *options, *fabricate.as_options(TINY | {"trainer.max_steps": 100})]
    process = subprocess.Popen(fabricate.command(*words), stderr=subprocess.DEVNULL)
    while not (tmp_path / "round-1/checkpoints/last.ckpt").exists() and process.poll() is None:
        time.sleep(0.01)
    process.terminate()
    assert (process.wait(), fabricate.run(*words, "--devices", 2).returncode) == (130, 0)
    assert sorted(path.name for path in tmp_path.glob("round-1/checkpoints/*")) == ["best.ckpt", "last.ckpt"]
    starts = [path.name.rpartition("-")[2] for path in tmp_path.glob("wandb/offline-run-*")]
    assert (len(starts), len(set(starts))) == (2, 1)
