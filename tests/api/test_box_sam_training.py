"""Fine-tuning `box-sam` and `box-sam-fast`, and which method a job takes where none is named."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask
from torch.utils.data import BatchSampler

import boxseg
import fabricate
from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.prompted import PromptedCrops
from boxseg.datamodules.sampling import DrawSampler
from boxseg.engine.data import load_dataset
from boxseg.models.networks.prompted import new_network
from boxseg.ops.crop_frame import CropSizes
from boxseg.structures.examples import ExampleSettings
from boxseg.structures.recipe import DataSettings, NetworkSettings
from fabricate import TINY, files, iou, scene

QUICK = {"model.image_size": 64, "data.batch_size": 4, "data.made_up": 0, "data.flip": False, "optimiser.warmup": 0.1}


def method_of(folder):
    return json.loads((folder / "manifest.json").read_text())["method"]


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """Its owner's idea of an object is the upper half of what is in the box."""
    data = fabricate.coco(tmp_path_factory.mktemp("halves"))
    document = json.loads(data.read_text())
    for row in document["annotations"]:
        mask = coco_mask.decode(row["segmentation"])
        mask[row["bbox"][1] + row["bbox"][3] // 2 : row["bbox"][1] + row["bbox"][3] - 1] = 0
        row["segmentation"]["counts"] = coco_mask.encode(mask)["counts"].decode()
    return fabricate.write(data, json.dumps(document))


@pytest.mark.parametrize("method", ["box-sam", "box-sam-fast"])
def test_fine_tuning_learns_the_users_masks(method, halves, tmp_path):
    settings = QUICK | {"trainer.max_steps": 30, "optimiser.encoder_lr": 2e-4}
    run = boxseg.train(halves, tmp_path / "run", config=method, settings=settings)
    before, after = boxseg.label(halves, tmp_path / "a", method=method), boxseg.label(halves, tmp_path / "b", model=run)
    assert method_of(after.path) == method
    assert boxseg.evaluate(after, halves).label_iou > boxseg.evaluate(before, halves).label_iou + 0.15

    image, objects = scene(0)
    boxes, exported = [box for _, box, _ in objects], boxseg.export(run, tmp_path / "model")
    assert (boxseg.load(exported)(image, boxes) == boxseg.segment(image, boxes, model=run)).all()
    predicted = boxseg.predict(run, halves, tmp_path / "c", detections="input")
    assert boxseg.evaluate(predicted, halves).label_iou == boxseg.evaluate(after, halves).label_iou


def test_two_processes_fine_tune_on_a_label_folder(voc, tmp_path):
    labels = boxseg.label(voc, tmp_path / "labels", method="ellipse", split="train", sample=3)
    options = {"labels": labels, "device": "cpu", "devices": 2, "settings": QUICK | {"trainer.max_steps": 2}}
    run = boxseg.train(voc, tmp_path / "run", config="box-sam", **options)
    image, ((_, box, true), _) = scene(0)
    assert iou(boxseg.load(run)(image, [box])[0], true) > 0.7


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "has none for it; --labels"),
        ({"labels": "box", "rounds": 2}, "one round"),
        ({"labels": "box", "settings": {"model.image_size": 100}}, "multiple of 32"),
    ],
)
def test_what_cannot_be_fine_tuned_is_named(tmp_path, options, cause):
    with pytest.raises(boxseg.BoxsegError, match=cause):
        boxseg.train(fabricate.table(tmp_path), tmp_path / "run", config="box-sam", **options)


def test_a_batch_has_one_size_on_every_rank_and_its_masks_lie_in_their_boxes(voc):
    dataset = load_dataset(voc)
    images = LabelledImages(replace(dataset, samples=dataset.samples[:1]), None, frozenset([dataset.samples[0].path]))
    data = DataSettings(batch_size=4, made_up=0.5, box_jitter=0)
    crops = PromptedCrops(
        [images], ExampleSettings(classes=dataset.classes, model=NetworkSettings("box-sam", image_size=256), data=data)
    )
    crops.sizes, crops._own_sizes[0] = CropSizes(64, 256), 64
    samplers = [DrawSampler(2, batch_size=4, batches=12, seed=3, rank=rank, ranks=2) for rank in range(2)]
    ranks = [BatchSampler(sampler, 2, drop_last=False) for sampler in samplers]
    sizes = []
    for first, second in zip(*ranks, strict=True):
        examples = [crops[key] for key in first + second]
        sizes.append({len(crop) for crop, _, _ in examples})
        for crop, prompt, target in examples:
            x0, y0, x1, y1 = (prompt[:, :2].ravel() * len(crop)).round().astype(int)
            assert target[y0:y1, x0:x1, 0].sum() > 0.85 * target[..., 0].sum() > 0
        assert all(np.array_equal(a, b) for a, b in zip(examples[0], crops[first[0]], strict=True))
    assert sorted(map(sorted, sizes))[:: len(sizes) - 1] == [[64], [128]]
    assert {len(size) for size in sizes} == {1}


def test_the_cut_down_sam_starts_as_transformers_sam(tmp_path):
    """With random weights, and with the last stage reduced to its shortcut as ours is."""
    from transformers import Sam2Config, Sam2Model

    torch.manual_seed(0)
    config = Sam2Config(prompt_encoder_config={"image_size": 224})
    config.vision_config.backbone_feature_sizes = [[56, 56], [28, 28], [14, 14]]
    config.mask_decoder_config.dynamic_multimask_via_stability = False
    sam = Sam2Model(config).eval().requires_grad_(False)
    for block in sam.vision_encoder.backbone.blocks[10:]:
        for parameter in (*block.attn.proj.parameters(), *block.mlp.proj_out.parameters()):
            parameter.zero_()
    sam.prompt_encoder.shared_embedding.load_state_dict(sam.shared_image_embedding.state_dict())
    sam.save_pretrained(tmp_path)
    network = new_network("box-sam").eval().requires_grad_(False)
    network.load_pretrained(str(tmp_path))

    crop, corners = torch.randint(256, (1, 224, 224, 3)), torch.tensor([[20.0, 30], [200, 180]])
    ours = network(crop, torch.cat([(corners + 0.5) / 224, torch.tensor([[2.0], [3]])], 1)[None]).logits
    theirs = sam(network.colours(crop), input_boxes=corners.view(1, 1, 4), multimask_output=False).pred_masks[0]
    expected = torch.nn.functional.interpolate(theirs, 224, mode="bilinear")[0]
    assert (ours - expected).abs().max() < 0.01 * expected.std()


def test_a_folder_goes_on_with_its_own_method_and_options_imply_theirs(voc, tmp_path):
    assert method_of(boxseg.label(voc, tmp_path / "new", sample=1).path) == "box-sam"
    assert method_of(boxseg.label(voc, tmp_path / "plain", sample=1, plain=True).path) == "grabcut+"
    boxseg.label(voc, tmp_path / "begun", method="grabcut+", sample=2)
    assert boxseg.label(voc, tmp_path / "begun").reused == 2
    assert method_of(tmp_path / "begun") == "grabcut+"
    with pytest.raises(boxseg.BoxsegError, match="no argument plain"):
        boxseg.label(voc, tmp_path / "new", plain=True)


def test_a_run_goes_on_with_its_own_labels(voc, tmp_path):
    begun = TINY | {"validation_labels": "ellipse"}
    boxseg.train(voc, tmp_path, config="demo", labels="box", settings=begun)
    labels = files(tmp_path / "round-1/labels")
    assert len(boxseg.train(voc, tmp_path, config="demo", rounds=2, settings=TINY).rounds) == 2
    assert files(tmp_path / "round-1/labels") == labels
    assert method_of(tmp_path / "validation-labels") == "ellipse"


def test_a_new_run_trains_and_validates_on_box_sam(trained):
    assert method_of(trained.path / "round-1/labels") == method_of(trained.path / "validation-labels") == "box-sam"


def test_partitions_go_on_with_their_own_masks(voc, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("boxseg.labelgen.registry.DEFAULT_METHOD", "grabcut+")
        boxseg.panoptic(voc, tmp_path, split="val", detections="input")
    assert boxseg.panoptic(voc, tmp_path, split="val", detections="input").reused == 3
