import os
from pathlib import Path

import pytest
from hypothesis import settings

import fabricate
import released

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime before boxseg
os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow variants of some tests")


@pytest.fixture(scope="session")
def real_data():
    path = Path(os.environ.get("BOXSEG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not path.is_dir():
        pytest.skip("BOXSEG_DATA does not name the real data")
    return path


@pytest.fixture(scope="session")
def voc(tmp_path_factory):
    """8 training and 3 validation images. Tests must not change it."""
    return fabricate.voc(tmp_path_factory.mktemp("voc"), 8, 3)


@pytest.fixture(scope="session")
def released_models(tmp_path_factory):
    return released.unpack_models(tmp_path_factory.mktemp("released-models"))


@pytest.fixture
def release(released_models, tmp_path, monkeypatch):
    """A fresh copy of what the first release wrote, as the current folder; tests/release_1/README.md lists it."""
    monkeypatch.chdir(folder := released.copy(tmp_path / "release", released_models))
    return folder


@pytest.fixture(scope="session")
def trained(voc, tmp_path_factory):
    """A run that has learnt `voc`."""
    import boxseg

    settings = fabricate.TINY | {"trainer.max_steps": 80}
    return boxseg.train(voc, tmp_path_factory.mktemp("run"), config="demo", settings=settings)


@pytest.fixture(scope="session")
def tiny_sam(tmp_path_factory):
    """The folder of a very small SAM with random weights."""
    return fabricate.sam(tmp_path_factory.mktemp("sam"))


@pytest.fixture(scope="session")
def small_encoder(tmp_path_factory):
    """From an architecture to the settings of an encoder for it that needs no download."""
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=1, image_size=28)
    Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    special = dict.fromkeys(("dinov2", "box-net"), {"encoder": str(folder), "pretrained": True})  # noqa: RUF024
    special |= {name: {"encoder": "vgg11"} for name in ("largefov", "deeplabv2-vgg", "deepmask")}
    special["dpt"] = {"encoder": "test_vit"}
    return lambda architecture: {"encoder": "test_resnet", "pretrained": False} | special.get(architecture, {})


@pytest.fixture(scope="session")
def instance_run(voc, tmp_path_factory):
    """A DeepLab_BOX that has learnt `voc` from its boxes."""
    import boxseg

    settings = fabricate.TINY | {"task": "instance", "trainer.max_steps": 60}
    return boxseg.train(voc, tmp_path_factory.mktemp("instance-run"), config="demo", settings=settings)


@pytest.fixture(scope="session")
def tiny_detector(tmp_path_factory):
    """The folder of a very small detector with random weights, whose classes are spelt as COCO's."""
    import torch
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    config = YolosConfig(
        **sizes, image_size=[64, 64], num_detection_tokens=6, initializer_range=0.3, id2label={0: "couch", 1: "kite"}
    )
    YolosForObjectDetection(config).save_pretrained(folder := tmp_path_factory.mktemp("detector"))
    YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 96}).save_pretrained(folder)
    return folder
