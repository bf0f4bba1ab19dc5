import json
import shutil

import numpy as np
import pytest
import torch

import boxseg
import fabricate
from boxseg.io.images import resize_image
from boxseg.store.run_folder import RunFolder
from fabricate import TINY, files, iou, scene, write


def annotations(folder):
    return json.loads((folder.path / "instances.json").read_text())["annotations"]


def test_a_box_network_labels_what_validation_scored(instance_run, voc, tmp_path):
    labels = boxseg.label(voc, tmp_path, method="box-net", model=instance_run, split="val")
    scores = boxseg.evaluate(labels, voc, split="val")
    assert scores.label_iou > 0.85
    assert scores.label_iou == pytest.approx(instance_run.rounds[0]["val/miou"], abs=1e-3)
    image, objects = scene(30)
    masks = boxseg.load(instance_run)(image, [box for _, box, _ in objects])
    assert min(iou(mask, true) for mask, (_, _, true) in zip(masks, objects, strict=True)) > 0.8


def test_a_part_of_the_data_teaches_and_a_round_labels_the_rest(voc, tmp_path):
    part = boxseg.label(voc, tmp_path / "part", split="train", sample=2, method="box-i")
    assert boxseg.label(voc, part, split="train", sample=3, method="box-i").reused == 2
    settings = TINY | {"task": "instance", "clean_up.occlusion": True, "wandb.overlays": 1}
    run = boxseg.train(voc, tmp_path / "run", config="demo", labels=part, rounds=2, wandb="test", settings=settings)
    assert len(list(run.path.glob("round-2/labels/semantic/*.png"))) == 8
    assert len(list(run.path.glob("wandb/**/*.mask.png"))) == 2


def test_two_processes_train_as_one_does(voc, tmp_path):
    settings = TINY | {"task": "instance", "model.dropout": 0, "optimiser.name": "sgd"}
    one, two = (
        boxseg.train(voc, tmp_path / str(n), config="demo", device="cpu", devices=n, settings=settings) for n in (1, 2)
    )
    assert two.rounds[0] == pytest.approx(one.rounds[0], abs=0.01)
    assert len(RunFolder(two.path).curves()["loss"]) == 4


@pytest.mark.parametrize("image_id", [lambda k: f"im{k}.png", lambda k: f"im{k}", lambda k: {8: 2, 9: 3, 10: 1}[k]])
def test_detections_name_images_by_file_stem_or_id(instance_run, voc, tmp_path, image_id):
    found = fabricate.detections(tmp_path / "d.json", (8, 9, 10), image_id)
    masks = boxseg.predict(instance_run, voc, tmp_path / "out", split="val", detections=found)
    assert sorted(row["score"] for row in annotations(masks)) == [0.8] * 3 + [0.9] * 3
    assert boxseg.evaluate(masks, voc, split="val").map_75 == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": "elsewhere.jpg"}, "match no image"),
        ({"category_id": 17}, "category_name"),
        ({"score": 93}, "from 0 to 1"),
        ({"bbox": [1, 2]}, "x, y, width, height"),
        ({"bbox": [0.1, 0.2, 0.3, 0.3]}, "between 0 and 1"),
        ({"segmentation": {"size": [5, 5], "counts": [25]}}, "its size"),
    ],
)
def test_a_bad_detection_is_named(voc, tmp_path, change, cause):
    row = {"image_id": "im0", "category_id": 1, "bbox": [5, 5, 20, 20], "score": 1} | change
    with pytest.raises(boxseg.BoxsegError, match=cause):
        boxseg.label(voc, tmp_path / "out", method="box", detections=write(tmp_path / "d.json", json.dumps([row])))


def test_a_number_that_is_a_position_and_a_name_is_ambiguous(tmp_path):
    for name in ("0", "1", "2"):
        fabricate.save(tmp_path / f"photos/{name}.png", scene(0)[0])
    with pytest.raises(boxseg.BoxsegError, match="write file names"):
        boxseg.label(
            tmp_path / "photos", tmp_path / "out", detections=fabricate.detections(tmp_path / "d.json", [1], int)
        )


def test_a_detectors_classes_are_matched_across_spellings(instance_run, tiny_detector, tmp_path):
    data, options = fabricate.coco(tmp_path / "data", 3, ("sofa", "bus")), {"detector": tiny_detector, "min_score": 0}
    masks = boxseg.predict(instance_run, data, tmp_path / "out", **options)
    rows = annotations(masks)
    assert ({row["category_id"] for row in rows}, [row["id"] for row in rows]) == ({0}, list(range(1, len(rows) + 1)))
    before = files(masks.path)
    assert (boxseg.predict(instance_run, data, masks, **options).reused, files(masks.path)) == (3, before)
    again = boxseg.predict(instance_run, data, tmp_path / "again", detections=masks.path / "instances.json")
    assert [row["segmentation"] for row in annotations(again)] == [row["segmentation"] for row in rows]
    with pytest.raises(boxseg.BoxsegError, match="detects none of disc, square"):
        boxseg.predict(instance_run, data.parent / "images", tmp_path / "other", **options)


def test_mask_rcnn_gives_masks_in_cocos_classes(tmp_path):
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    from boxseg.inference.detectors import create_detector

    torch.manual_seed(0)
    weights = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    for key, value in weights.items():
        if key.startswith("roi_heads") or key.endswith("bn3.weight"):
            value.zero_()
    weights["roi_heads.box_predictor.cls_score.bias"][18] = weights["roi_heads.mask_predictor.mask_fcn_logits.bias"][
        18
    ] = 9
    torch.save(weights, tmp_path / "weights.pth")
    detector = create_detector(str(tmp_path / "weights.pth"), "cpu")
    detector.network.transform.min_size, detector.network.roi_heads.detections_per_img = (64,), 3
    found = list(detector(scene(0)[0], 0.5))
    assert [(detector.classes.titles[box.label], box.mask["size"]) for box in found] == [("dog", [64, 96])] * 3


def test_scales_flip_tiles_and_mixed_batches_keep_the_masks(trained):
    images = [scene(20)[0], resize_image(scene(21)[0], (150, 200)), scene(22)[0]]
    plain = boxseg.load(trained)
    expected = list(map(plain, images))
    plain.batches.size = 2
    for found, masks in zip(plain.class_maps(images), expected, strict=True):
        assert (found == masks).mean() > 0.999
    assert 0.9 < (boxseg.load(trained, scales=[0.75, 1, 1.25], flip=True)(images[0]) == expected[0]).mean() < 1


def test_tiles_join_without_seams(trained):
    """With a network that looks at one pixel, tiles must give what the whole image gives."""
    whole, tiled = (boxseg.load(trained, scales=[5], tile=tile) for tile in (1024, 96))
    seen = []
    for predictor in (whole, tiled):
        predictor.network.coarse = lambda views: (
            seen.append(views[0].shape[1]) or torch.cat(views).permute(0, 3, 1, 2) / 9
        )
    assert (whole(scene(0)[0]) == tiled(scene(0)[0])).mean() > 0.98
    assert seen == [320] + [96] * 25


def test_options_of_the_other_kind_of_model_are_refused(trained, instance_run, voc, tmp_path):
    for model, option in ((trained, {"detections": "input"}), (instance_run, {"scales": [2]})):
        with pytest.raises(boxseg.BoxsegError, match="does not use"):
            boxseg.predict(model, voc, tmp_path, **option)


def test_changed_pixels_or_corrected_labels_do_not_enter_a_begun_run(tmp_path):
    data = fabricate.voc(tmp_path / "data", 2, 1)
    labels, options = boxseg.label(data, tmp_path / "labels", method="box"), {"config": "demo", "settings": TINY}
    boxseg.train(data, tmp_path / "run", labels=labels, **options)
    shutil.copy(labels.path / "semantic/im1.png", labels.path / "semantic/im0.png")
    with pytest.raises(boxseg.BoxsegError, match="contents of images or masks"):
        boxseg.train(data, tmp_path / "run", labels=labels, **options)


def test_a_crop_is_resized_as_opencv_resizes():
    from boxseg.ops.resample import resample

    image = scene(0)[0]
    for shape in ((23, 41), (150, 200), (30, 170)):
        ours = resample(torch.tensor(image)[None], torch.tensor([[[0, 0, 96, 64.0]]]), shape)[0, 0].numpy()
        assert np.abs(ours - resize_image(image, shape)).max() < 1.5


def test_a_file_may_name_or_number_its_classes_in_its_own_way(tmp_path):
    data = fabricate.voc(tmp_path / "data", 1, 0, ("cat", "dog"))
    as_coco = fabricate.detections(tmp_path / "a.json", [0], category=lambda kind: {"category_id": 17 + kind})
    labels = boxseg.label(data, tmp_path / "a", method="box", detections=as_coco, category_ids="coco")
    assert sorted(row["category_id"] for row in annotations(labels)) == [8, 12]
    named = fabricate.detections(tmp_path / "b.json", [0], category=lambda kind: {"category_name": f"polyp {kind}"})
    labels = boxseg.label(data / "JPEGImages", tmp_path / "b", method="box", detections=named)
    assert json.loads((labels.path / "manifest.json").read_text())["classes"] == ["polyp 0", "polyp 1"]
    nothing = boxseg.label(data, tmp_path / "c", method="box", detections=write(tmp_path / "c.json", "[]"))
    assert boxseg.evaluate(nothing, data).map_50 == 0
