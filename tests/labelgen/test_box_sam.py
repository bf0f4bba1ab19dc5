"""`box-sam` and `box-sam-fast`, with the weights that ship."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from skimage.data import astronaut, coffee

import boxseg
from boxseg.inference.prompted import PromptedPredictor
from boxseg.inference.prompted_onnx import OnnxRunner
from boxseg.inference.prompted_torch import TorchRunner
from boxseg.models.prompted_file import ARCHITECTURES, PromptedModel, graph_path, shipped_path
from boxseg.ops.crop_frame import CropFrame, CropRequest
from boxseg.structures.scene import Scene
from fabricate import iou, scene

CUP = [76, 17, 482, 390]


def painted(shape, *objects):
    """A noisy grey image with each (mask, colour) on it."""
    image = np.random.default_rng(0).normal(120, 4, (*shape, 3))
    for mask, colour in objects:
        image[mask] += np.subtract(colour, 120)
    return image.clip(0, 255).astype(np.uint8)


def disc(shape, x, y, radius):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(rows + 0.5 - y, columns + 0.5 - x) < radius


def box_of(mask):
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return [x, y, x + width, y + height]


@pytest.mark.parametrize(("method", "megabytes"), [("box-sam", 25), ("box-sam-fast", 8)])
def test_the_weights_are_small(method, megabytes):
    assert shipped_path(method).stat().st_size + graph_path(method).stat().st_size < megabytes * 1e6


@pytest.mark.parametrize("method", ARCHITECTURES)
def test_the_graph_is_the_torch_network(method):
    """If this fails after a change to a network, trace its graph again with `experiments/box_sam_graph.py`."""
    model, image = PromptedModel.read(shipped_path(method)), astronaut()
    clicks = np.array([[200, 120, 1], [60, 60, 0.0]]) if model.card.takes_clicks else np.zeros((0, 3))
    requests = [
        CropRequest(image, CropFrame.around(box, model.card.sizes.for_box(box)), own)
        for box, own in [
            ([20, 15, 365, 512], clicks),
            ([133, 315, 210, 425], clicks[:0]),
            ([20, 15, 365, 512], clicks[:0]),
        ]
    ]
    batched = TorchRunner(model, torch.device("cpu"))
    batched.batches.size = 2
    for expected, found in zip(batched(requests), OnnxRunner(model)(requests), strict=True):
        assert iou(expected.logits > 0, found.logits > 0) > 0.98
        assert found.quality == pytest.approx(expected.quality, abs=0.02)


@pytest.mark.parametrize("method", ARCHITECTURES)
def test_a_large_outline_lies_on_the_images_edge(method):
    shape = (1500, 2000)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    angles, radii = np.arctan2(rows - 750, columns - 1000), np.hypot(rows - 750, columns - 1000)
    true = radii < 650 + 40 * np.sin(7 * angles)
    (mask,) = boxseg.segment(painted(shape, (true, (200, 70, 50))), [box_of(true)], method)
    (outline,), _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    assert (mask != true).sum() / len(outline) < 1  # a pixel of the crop covers 7 to 11 of the image


@pytest.mark.parametrize("method", ARCHITECTURES)
def test_a_mask_passes_a_box_that_cuts_its_object_only_by_the_reach(method):
    true, box = disc((160, 200), 100, 80, 50), [58, 30, 150, 122]
    image = painted(true.shape, (true, (200, 70, 50)))
    within, short, whole = (
        PromptedPredictor(shipped_path(method), "cpu", reach=reach)(image, [box])[0] for reach in (0, 0.04, 0.125)
    )
    assert box_of(within)[::3] == [58, 122]
    assert box_of(short)[::3] == [54, 126]
    assert iou(whole, true) > 0.97 > iou(within, true)


@pytest.mark.parametrize("reach", [-0.1, 0.2, float("nan")])
def test_a_reach_beyond_the_crop_is_refused(reach):
    with pytest.raises(boxseg.BoxsegError, match=r"from 0 to 0\.125"):
        PromptedPredictor(shipped_path("box-sam"), reach=reach)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", ARCHITECTURES)
def test_threads_that_share_a_gpu_get_the_cpus_masks(method):
    """Boxes of every size of crop, from more threads than have a turn on the GPU."""
    on_gpu, on_cpu = (PromptedPredictor(shipped_path(method), device) for device in ("cuda", "cpu"))
    discs = [disc((300, 300), 150, 150, radius) for radius in range(15, 135, 5)]
    jobs = [(painted(true.shape, (true, (200, 70, 50))), [box_of(true)]) for true in discs]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda job: on_gpu(*job), jobs))
    for job, masks in zip(jobs, together, strict=True):
        assert (masks == on_gpu(*job)).all()
        assert iou(masks, on_cpu(*job)) > 0.98


def test_a_thin_stroke_survives():
    canvas = np.zeros((300, 400), np.uint8)
    true = cv2.polylines(canvas, [np.array([[40, 250], [150, 180], [230, 190], [360, 50]])], False, 1, 5) > 0
    (mask,) = boxseg.segment(painted(true.shape, (true, (40, 40, 40))), [box_of(true)])
    assert iou(mask, true) > 0.7
    assert cv2.connectedComponents(mask.astype(np.uint8))[0] == 2


def test_cells_that_touch_share_no_pixel():
    centres = [(45, 45), (84, 48), (62, 80), (104, 84)]
    cells = [disc((120, 160), x, y, 24) for x, y in centres]
    image = painted((120, 160), (np.any(cells, 0), (190, 120, 150)))
    masks = boxseg.segment(image, [box_of(cell) for cell in cells])
    assert masks.sum(0).max() == 1
    assert iou(masks.any(0), np.any(cells, 0)) > 0.9
    assert all(mask[disc((120, 160), x, y, 12)].all() for mask, (x, y) in zip(masks, centres, strict=True))


def test_a_box_that_lies_on_another_keeps_both_masks():
    boxes = [[20, 15, 365, 512], [133, 315, 210, 425]]  # the astronaut, and the badge on her suit
    alone = [boxseg.segment(astronaut(), [box])[0] for box in boxes]
    assert (alone[0] & alone[1]).sum() > 0.9 * alone[1].sum()
    assert (boxseg.segment(astronaut(), boxes) == alone).all()


def test_clicks_correct_a_mask():
    """The box holds two discs, and the clicks say which of them are meant."""
    left, right = disc((120, 200), 55, 60, 42), disc((120, 200), 150, 60, 32)
    image, box = painted((120, 200), (left, (200, 60, 60)), (right, (60, 60, 200))), box_of(left | right)
    (both,) = boxseg.segment(image, [box], clicks=[[(55, 60, 1), (150, 60, 1)]])
    (one,) = boxseg.segment(image, [box], clicks=[[(55, 60, 1), (150, 60, 0), (168, 60, 0)]])
    assert iou(both, left | right) > 0.85
    assert iou(one, left) > 0.8


def test_the_pixel_under_a_click_is_what_the_click_says():
    clicks = [(300, 100, 0), (100, 30, 1), (550, 300, 1)]  # the last lies beyond the box
    (mask,) = boxseg.segment(coffee(), [CUP], clicks=[clicks])
    assert [mask[y, x] for x, y, _ in clicks] == [False, True, True]
    refusals = [(x, y, 0) for x in (306.5, 307.5) for y in (27.5, 28.5)]
    assert not boxseg.segment(coffee(), [[306, 27, 308, 29]], clicks=[refusals]).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clicks": [(300, 100, 1)]}, "one list for each box"),
        ({"clicks": [[(300, 100, 2)]]}, "one list for each box"),
        ({"clicks": [[(300, 400, 1)]]}, "outside the 600×400 image"),
        ({"clicks": [[(300, 100, 1)] * 201]}, "limit is 200"),
        ({"clicks": [[(300, 100, 1)]], "method": "box-sam-fast"}, "takes no clicks"),
        ({"clicks": [[(300, 100, 1)]], "method": "ellipse"}, "takes no clicks"),
        ({"method": "box-sam", "model": shipped_path("box-sam-fast")}, "is a box-sam-fast model"),
        ({"method": "grabcut+", "device": "mps"}, "mps is for"),
    ],
)
def test_what_cannot_be_done_is_named(options, cause):
    with pytest.raises(boxseg.BoxsegError, match=cause):
        boxseg.segment(coffee(), [CUP], **options)


def test_quality_ranks_a_plain_object_above_an_empty_box():
    image, objects = scene(0, shape=(128, 192))
    predictor = boxseg.load(shipped_path("box-sam"))
    ((plain, empty),) = predictor.masks([Scene(image, np.array([objects[0][1], [80, 0, 120, 14]], float))])
    assert plain.quality > 0.9 > empty.quality


def test_labelling_on_a_cpu_loads_no_torch_and_starts_no_telemetry(voc, tmp_path, monkeypatch):
    """ONNX Runtime's telemetry would keep an identifier and its queue in the home folder."""
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI"):
        monkeypatch.delenv(name, raising=False)
    code = "import sys, boxseg; boxseg.label(*sys.argv[1:], device='cpu'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, voc, tmp_path / "labels"], check=True)
    assert not list(home.iterdir())
