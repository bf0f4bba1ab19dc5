import numpy as np
import pytest
from scipy import ndimage
from scipy.io import savemat
from skimage.data import coffee

import boxseg
import fabricate
from boxseg.labelgen.consensus import agree
from boxseg.labelgen.registry import create_generator
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import read_mask
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window
from fabricate import iou, save, scene


@pytest.mark.parametrize("method", ["grabcut+", "mcg"])
def test_masks_follow_the_true_edge_on_a_large_image(method):
    y, x = np.mgrid[-900:900, -1200:1200]
    true = np.hypot(y, x) < 600 + 70 * np.sin(7 * np.arctan2(y, x))
    noise = np.random.default_rng(0).integers(0, 25, (*true.shape, 3))
    image = (np.where(true[..., None], (200, 60, 50), (60, 130, 90)) + noise).astype(np.uint8)
    (rows, columns), outline = ndimage.find_objects(true.view(np.uint8))[0], true & ~ndimage.binary_erosion(true)
    (mask,) = boxseg.segment(image, [columns.start, rows.start, columns.stop, rows.stop], method)
    assert (mask != true).sum() / outline.sum() < 0.5  # pixels of mean distance


def test_the_plain_energy_is_selectable():
    image, objects = scene(3)
    assert iou(boxseg.segment(image, objects[0][1], plain=True)[0], objects[0][2]) > 0.9
    plain, full = (boxseg.segment(coffee(), [76, 17, 482, 390], plain=plain)[0] for plain in (True, False))
    assert (plain != full).sum() > 100


def test_box_i_keeps_a_fifth_of_the_area():
    (mask,) = boxseg.segment(coffee(), [100, 50, 300, 350], "box-i")
    assert mask.sum() / (200 * 300) == pytest.approx(0.2, abs=0.005)
    assert ndimage.center_of_mass(mask) == pytest.approx((199.5, 199.5), abs=0.6)


def test_the_vote_is_unsure_near_the_outline_only():
    ((mask,),) = create_generator("grabcut+i")([Scene(coffee(), np.array([[76, 17, 482, 390.0]]))])
    assert 0.01 < mask.unsure.mean() < 0.5
    assert mask.foreground.sum() < mask.whole.sum() < (mask.foreground | mask.unsure).sum()


def test_a_consensus_ignores_the_rest_of_the_box_and_keeps_the_better_whole():
    rows = np.array([[[1, 1, 0, 0]], [[0, 1, 1, 0]]], bool)
    mask = agree(BoxMask(Window(0, 0, 4, 1), rows[0], quality=0.3), BoxMask(Window(0, 0, 4, 1), rows[1], quality=0.9))
    assert np.array([mask.foreground, mask.unsure, mask.whole], int)[:, 0].tolist() == [
        [0, 1, 0, 0],
        [1, 0, 1, 1],
        [0, 1, 1, 0],
    ]


def test_segment_names_bad_input():
    for boxes, cause in (([1, 2, 3], r"\(N, 4\)"), ([[5, 5, 5, 9]], "no area"), ([[700, 0, 800, 9]], "outside")):
        with pytest.raises(boxseg.BoxsegError, match=cause):
            boxseg.segment(coffee(), boxes, "box")
    with pytest.raises(boxseg.BoxsegError, match="did you mean ellipse"):
        boxseg.segment(coffee(), [0, 0, 9, 9], "elipse")


def only_mask(path):
    (sample,) = LabelFolder(path).samples.values()
    return read_mask(sample, sample.boxes[0]).full(sample.shape)


@pytest.fixture
def flat(tmp_path):
    """One box on an image that shows nothing, so that only given maps or proposals can shape its mask."""
    save(tmp_path / "images/a.png", np.full((96, 96, 3), 128, np.uint8))
    return fabricate.write(tmp_path / "b.csv", "file,x,y,w,h\na.png,16,16,64,64\n")


@pytest.mark.parametrize("method", ["grabcut+", "mcg"])
def test_given_boundary_maps_are_followed(tmp_path, flat, method):
    diamond = np.abs(np.indices((96, 96)) - 47.5).sum(0) < 36
    save(
        tmp_path / "maps/a.png",
        255 * (ndimage.binary_dilation(diamond) & ~ndimage.binary_erosion(diamond)).astype(np.uint8),
    )
    boxseg.label(flat, tmp_path / "out", method=method, boundaries=tmp_path / "maps")
    assert iou(only_mask(tmp_path / "out"), diamond) > 0.9


def test_precomputed_proposals_are_picked_by_box_overlap(tmp_path, flat):
    superpixels = np.ones((96, 96), np.uint16)
    superpixels[16:80, 16:30], superpixels[70:80, 30:80] = 2, 3
    labels = np.empty((3, 1), object)
    labels[:, 0] = [np.array([[1]]), np.array([[2, 3]]), np.array([[2]])]
    savemat(tmp_path / "a.mat", {"superpixels": superpixels, "labels": labels})
    boxseg.label(flat, tmp_path / "out", method="mcg", proposals=tmp_path, plain=True)
    assert (only_mask(tmp_path / "out") == (superpixels > 1)).all()


def test_sam_encodes_an_image_once_and_matches_transformers_own_pipeline(tiny_sam):
    import torch
    from transformers import SamImageProcessor, SamProcessor

    image, box = coffee(), [76, 17, 482, 390]
    generator, encodings = create_generator("sam", {"model": tiny_sam}, device="cpu"), []
    generator.inner.network.vision_encoder.register_forward_hook(lambda *_: encodings.append(1))
    mask = generator([Scene(image, np.array([box] * 3, float))])[0][0]
    assert len(encodings) == 1
    processor = SamProcessor(SamImageProcessor(size={"longest_edge": 128}, pad_size={"height": 128, "width": 128}))
    inputs = processor(image, input_boxes=[[box]], return_tensors="pt")
    with torch.no_grad():
        logits = generator.inner.network(**inputs, multimask_output=False).pred_masks
    (expected,) = processor.post_process_masks(logits, inputs["original_sizes"], inputs["reshaped_input_sizes"])
    expected = expected[0, 0].numpy()[mask.window.slices]
    assert 0.05 < expected.mean() < 0.95
    assert (mask.foreground == expected).mean() > 0.95


@pytest.fixture(scope="module")
def tiny_sam2(tmp_path_factory):
    """A very small SAM 2 with random weights, whose attention windows are those of the published tiny one."""
    import torch
    from transformers import Sam2Config, Sam2Model

    torch.manual_seed(0)
    widths = [8, 16, 32, 64]
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": widths,
        "blocks_per_stage": [1, 1, 1, 1],
    }
    backbone |= {"num_attention_heads_per_stage": [1, 1, 1, 1], "global_attention_blocks": [], "initializer_range": 0.3}
    vision = {"backbone_config": backbone, "backbone_channel_list": widths[::-1], "fpn_hidden_size": 32}
    config = Sam2Config(
        vision_config=vision | {"initializer_range": 0.3},
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 1, "iou_head_hidden_dim": 32},
        initializer_range=0.3,
    )
    Sam2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("sam2"))
    return folder


@pytest.mark.parametrize(
    ("crop", "size"), [((400, 400), (896, 896)), ((400, 600), (672, 896)), ((400, 300), (896, 672))]
)
def test_sam_2_at_each_shape_matches_a_model_that_is_built_for_that_shape(tiny_sam2, crop, size):
    """`sam` reshapes SAM 2 through its private attributes. The model here gets its shape from its config."""
    import torch
    import torch.nn.functional as F
    from transformers import Sam2Config, Sam2ImageProcessor, Sam2Model

    image, box = np.ascontiguousarray(coffee()[: crop[0], : crop[1]]), np.array([36.0, 17, 282, 390])
    instances = boxseg.segment_instances(image, [box], "sam", model=tiny_sam2, device="cpu")

    config = Sam2Config.from_pretrained(tiny_sam2)
    config.prompt_encoder_config.image_size = 896
    config.vision_config.backbone_feature_sizes = [[side // stride for side in size] for stride in (4, 8, 16)]
    model = Sam2Model.from_pretrained(tiny_sam2, config=config).eval()
    model.prompt_encoder.image_embedding_size = (size[0] // 16, size[1] // 16)  # a config has only square ones
    pixels = Sam2ImageProcessor(size={"height": size[0], "width": size[1]})(image, return_tensors="pt")["pixel_values"]
    prompt = torch.tensor(box * 896 / np.tile(crop[::-1], 2), dtype=torch.float32).view(1, 1, 4)
    with torch.no_grad():
        output = model(pixels, input_boxes=prompt, multimask_output=False)
    assert output.pred_masks.shape[-2:] == (size[0] // 4, size[1] // 4)
    inside = Window.of(box, crop).slices
    expected = (F.interpolate(output.pred_masks[0], crop, mode="bilinear")[0, 0] > -0.5).numpy()[inside]
    assert 0.05 < expected.mean() < 0.95
    assert (instances.masks[0][inside] == expected).mean() > 0.97
    assert instances.quality[0] == pytest.approx(float(output.iou_scores), abs=0.02)


def test_sam_2_meets_the_contract(tiny_sam2):
    boxseg.check_generator("sam", model=tiny_sam2)
