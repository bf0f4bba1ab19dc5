"""Every command's GPU branch, on the pretend CUDA device, which is in a process of its own and may download nothing."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pretend_cuda
import pytest
import torch

import boxseg
import fabricate
from fabricate import iou

pytestmark = pytest.mark.skipif(not torch.version.cuda, reason="the pretend device needs torch's CUDA build")


@pytest.fixture(scope="module")
def on_gpu():
    """Calls a function of boxseg there, and returns what the device counted meanwhile."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("PYTHONPATH", str(Path(pretend_cuda.__file__).parent), prepend=os.pathsep)
        pool = ProcessPoolExecutor(1, get_context("spawn"), initializer=pretend_cuda.install)
        pool.submit(int).result()
    with pool:
        yield lambda *args, **kwargs: pool.submit(pretend_cuda.counted, *args, **kwargs).result()


def require_like_cpus(folder, other, least=0.97):
    ours, theirs = boxseg.LabelFolder(folder), boxseg.LabelFolder(other)
    assert min(iou(ours.class_map(name) > 0, theirs.class_map(name) > 0) for name in theirs.samples) > least


@pytest.mark.parametrize("method", ["box-sam", "box-sam-fast", "mg+"])
def test_label(on_gpu, tmp_path, method):
    data = fabricate.table(tmp_path, 1)
    count = on_gpu("label", data, tmp_path / "gpu", method=method)
    require_like_cpus(tmp_path / "gpu", boxseg.label(data, tmp_path / "cpu", method=method, device="cpu"))
    assert count["launches"]


def test_what_a_further_batch_of_boxes_costs(on_gpu, tmp_path):
    data, counts = fabricate.table(tmp_path, 1), []
    for boxes in (32, 64):
        fabricate.write(
            data, "file,class,x1,y1,x2,y2\n" + "".join(f"im0.png,a,{k},5,{k + 20},40\n" for k in range(boxes))
        )
        counts.append(on_gpu("label", data, tmp_path / str(boxes), method="box-sam-fast"))
    batch = counts[1] - counts[0]
    assert 0 < batch["launches"] < 600
    assert batch["syncs"] <= 4


def test_sam_and_a_detector(on_gpu, voc, tiny_sam, tiny_detector, tmp_path):
    options = {"method": "sam", "model": tiny_sam, "detector": tiny_detector, "min_score": 0}
    assert on_gpu("label", voc / "JPEGImages/im0.png", tmp_path, **options)["launches"]
    assert boxseg.LabelFolder(tmp_path).objects()


@pytest.mark.parametrize("crf", [False, True])
def test_predict(on_gpu, voc, trained, tmp_path, crf):
    assert on_gpu("predict", trained, voc, tmp_path / "gpu", split="val", crf=crf)["launches"]
    require_like_cpus(
        tmp_path / "gpu", boxseg.predict(trained, voc, tmp_path / "cpu", split="val", crf=crf, device="cpu"), 0.9
    )


def test_panoptic(on_gpu, voc, tmp_path):
    assert on_gpu("panoptic", voc, tmp_path, split="val", detections="input", masks_from="ellipse")["launches"]
    assert boxseg.evaluate(tmp_path, voc, split="val").known_f1_50 == 1


@pytest.mark.parametrize("config", ["default", "box-net", "box-sam-fast", "boundary-boxes"])
def test_train(on_gpu, voc, small_encoder, tmp_path, config):
    settings = {"trainer.max_steps": 2, "data.batch_size": 2, "data.workers": 0, "data.validations": 1}
    if config in ("default", "box-net"):
        settings |= {"model.encoder": small_encoder("dinov2")["encoder"], "model.image_size": 56, "model.width": 16}
        settings |= {"validation_labels": "box", "rounds": 2}
    if config == "boundary-boxes":
        settings |= {"model.pretrained": False, "data.crop_size": 64}
    assert on_gpu("train", voc, tmp_path, config=config, labels="ellipse", settings=settings)["launches"]
    assert (tmp_path / "model.safetensors").is_file()
