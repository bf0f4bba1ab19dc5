import json
import shutil
import subprocess
import time

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import boxseg
import fabricate
from boxseg import BoxsegError
from boxseg.io.files import claim
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import read_mask
from fabricate import files, iou, scene


def test_the_folder_is_valid_coco_with_the_data_sets_own_ids(tmp_path):
    data = fabricate.coco(tmp_path)
    boxseg.label(data, tmp_path / "out")
    source, written = COCO(data), COCO(tmp_path / "out/instances.json")
    assert (list(written.anns), list(written.imgs), list(written.cats)) == (
        list(source.anns),
        list(source.imgs),
        [0, 7],
    )
    for id, row in written.anns.items():
        assert all(row[key] == source.anns[id][key] for key in ("bbox", "image_id", "category_id"))
        assert row["area"] == written.annToMask(row).sum()
        assert iou(written.annToMask(row), source.annToMask(source.anns[id])) > 0.9
    with Image.open(tmp_path / "out/semantic/im0.png") as png:
        assert (png.mode, png.size, set(np.unique(png))) == ("P", (96, 64), {0, 1, 2})


def test_segment_gives_the_masks_that_label_writes(tmp_path):
    boxseg.label(fabricate.table(tmp_path, 1), tmp_path / "out")
    written, (image, objects) = COCO(tmp_path / "out/instances.json"), scene(0)
    expected = boxseg.segment(Image.fromarray(image), [box for _, box, _ in objects])
    assert (np.stack([written.annToMask(row) for row in written.anns.values()]) == expected).all()


def test_true_masks_reach_no_label_and_crowds_are_ignored(tmp_path):
    data = fabricate.coco(tmp_path)
    document = json.loads(data.read_text())
    document["annotations"][0]["iscrowd"] = 1
    data.write_text(json.dumps(document))
    boxseg.label(data, tmp_path / "with")
    assert (
        json.loads((tmp_path / "with/instances.json").read_text())["annotations"][0].items()
        >= document["annotations"][0].items()
    )
    for row in document["annotations"]:
        del row["segmentation"]
    data.write_text(json.dumps(document))
    boxseg.label(data, tmp_path / "without")
    first, second = (np.array(Image.open(tmp_path / name / "semantic/im0.png")) for name in ("with", "without"))
    assert (first == second).all()
    assert (first[scene(0)[1][0][2]] == 255).all()


def test_a_second_run_does_only_what_is_missing_or_changed(tmp_path):
    data, out = fabricate.yolo(tmp_path / "data", 5), tmp_path / "out"
    assert boxseg.label(data, out, method="ellipse").written == 5
    assert boxseg.label(data, out, method="ellipse").written == 0
    (out / "semantic/im0.png").unlink()
    fabricate.write(data.parent / "labels/train/im1.txt", "0 0.5 0.5 0.2 0.2")
    fabricate.save(data.parent / "images/train/im2.png", scene(9)[0])
    for path in data.parent.rglob("im3.*"):
        path.unlink()
    summary = boxseg.label(data, out, method="ellipse")
    assert (summary.written, summary.reused) == (2, 2)
    fresh = boxseg.label(data, tmp_path / "fresh", method="ellipse").path
    assert all(files(out)[path] == content for path, content in files(fresh).items() if path.suffix == ".png")
    ours, theirs = (json.loads((path / "instances.json").read_text())["annotations"] for path in (out, fresh))
    assert [row | {"id": 0} for row in ours] == [row | {"id": 0} for row in theirs]
    assert [row["id"] for row in ours][-4:] == [5, 6, 9, 10]  # an object keeps its id


def test_other_results_and_other_peoples_files_are_never_overwritten(voc, tmp_path):
    before = files(boxseg.label(voc, tmp_path / "out", method="box", split="train").path)
    for data, options, cause in (
        (voc, {"method": "ellipse", "split": "train"}, "different method"),
        (voc, {"method": "box", "split": "val"}, "different split"),
        (fabricate.voc(tmp_path / "other", 2), {"method": "box", "split": "train"}, "different source"),
    ):
        with pytest.raises(BoxsegError, match=cause):
            boxseg.label(data, tmp_path / "out", **options)
    with claim(tmp_path / "out", "label folder"):
        result = fabricate.run("label", voc, "--out", tmp_path / "out", "--method", "box", "--split", "train")
    assert (result.returncode, "another boxseg job" in result.stderr) == (2, True)
    assert files(tmp_path / "out") == before
    with pytest.raises(BoxsegError, match="boxseg did not write it"):
        boxseg.label(voc, tmp_path / "other", method="box")


def test_output_inside_the_image_folder_is_not_read_back(tmp_path):
    data = fabricate.yolo(tmp_path)
    for _ in range(2):
        summary = boxseg.label(data, tmp_path / "images/train/out", method="box")
    assert (summary.written, summary.reused) == (0, 4)


def test_no_box_at_all_says_where_labels_were_looked_for(tmp_path):
    data = fabricate.yolo(tmp_path)
    shutil.rmtree(tmp_path / "labels")
    with pytest.raises(BoxsegError, match="labels/train"):
        boxseg.label(data, tmp_path / "out")


def test_a_killed_job_is_incomplete_until_it_is_run_again(tmp_path):
    data, out = fabricate.table(tmp_path, 60), tmp_path / "out"
    with subprocess.Popen(fabricate.command("label", data, "--out", out), stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and len(list(out.glob("semantic/*"))) < 5:
            time.sleep(0.005)
        job.kill()
    with pytest.raises(BoxsegError, match="incomplete"):
        LabelFolder(out)
    assert 0 < boxseg.label(data, out).reused < 60
    assert files(out) == files(boxseg.label(data, tmp_path / "fresh").path)


def test_evaluate_scores_filled_boxes_as_worked_out_by_hand(voc, tmp_path):
    scores = boxseg.evaluate(boxseg.label(voc, tmp_path / "out", method="box"), voc, split="val")
    discs = [(m.sum(), (b[2] - b[0]) * (b[3] - b[1])) for seed in (8, 9, 10) for k, b, m in scene(seed)[1] if k == 0]
    assert (scores.images, scores.objects) == (3, 6)
    assert scores.per_class["square"] == {"iou": 1, "label_iou": 1}
    assert scores.per_class["disc"]["iou"] == pytest.approx(np.divide(*np.sum(discs, 0)))
    assert scores.label_iou == pytest.approx((1 + np.mean([true / box for true, box in discs])) / 2)
    with pytest.raises(BoxsegError, match="no mask for 8 of the 11"):
        boxseg.evaluate(boxseg.label(voc, tmp_path / "val", method="box", split="val"), voc)


@pytest.mark.parametrize(("method", "least"), [("grabcut+", 0.75), ("box-sam", 0.87), ("box-sam-fast", 0.81)])
def test_labels_of_real_photos(real_data, tmp_path, method, least):
    data = real_data / "voc2007"
    labels = boxseg.label(data, tmp_path, method=method, split="val")
    assert boxseg.evaluate(labels, data, split="val").label_iou > least


def test_a_corrected_mask_is_never_lost(tmp_path):
    data, out, corrected = fabricate.yolo(tmp_path / "data"), tmp_path / "out", np.ones((64, 96), np.uint8)
    boxseg.label(data, out, method="box")
    fabricate.save(out / "semantic/im0.png", corrected)
    assert boxseg.label(data, out, method="box").written == 0
    fabricate.write(data.parent / "labels/train/im0.txt", "0 0.5 0.5 0.2 0.2")
    assert boxseg.label(data, out, method="box").written == 1
    assert (np.array(Image.open(out / "semantic/im0.png")) == corrected).all()


def test_a_label_folders_coco_file_leads_to_the_photos(voc, tmp_path):
    boxseg.label(voc, tmp_path, method="box")
    assert boxseg.check(tmp_path / "instances.json").dataset.image_root == voc / "JPEGImages"


def test_evaluate_gives_the_scores_that_counting_pixels_does(voc, tmp_path):
    labels, rows = LabelFolder(boxseg.label(voc, tmp_path, method="box-i").path), []
    for sample in boxseg.check(voc).dataset.samples:
        indices, own = np.asarray(Image.open(sample.object_mask)), labels.samples[sample.name]
        for value, box in enumerate(own.objects, 1):
            mask, true = read_mask(own, box), indices == value
            found = mask.full(sample.shape) & (indices != 255)
            hits = (found & true).sum()
            rows.append((hits / (found | true).sum(), hits / found.sum(), mask.unsure.mean()))
    scores = boxseg.evaluate(labels.path, voc)
    assert [scores.label_iou, scores.precision, scores.ignored] == pytest.approx(np.mean(rows, 0))
