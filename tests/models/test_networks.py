"""What every registered architecture must do."""

from dataclasses import replace

import pytest
import timm
import torch
from safetensors.torch import save_file

from boxseg import BoxsegError
from boxseg.models.memo import remembering
from boxseg.models.networks.mobilenet import MobileNetTrunk
from boxseg.models.networks.segmenter import ARCHITECTURES, Segmenter
from boxseg.models.networks.smp import GridPool
from boxseg.structures.recipe import NetworkSettings

CASES = [(name, task) for name in ARCHITECTURES for task in ("semantic", "instance")]


@pytest.mark.parametrize(
    ("architecture", "task"),
    [case for case in CASES if case[1] == "instance" or case[0] not in ("box-net", "deepmask")],
)
def test_a_network_takes_any_size_trains_on_one_image_and_rebuilds_itself(architecture, task, small_encoder):
    settings = NetworkSettings(architecture, **small_encoder(architecture), width=16, rates=(1, 2, 3), image_size=56)
    shape, outputs = ((41, 75, 3), 3) if task == "semantic" else ((56, 56, 4), 1)
    network, image = Segmenter.for_task(task, settings, 3), torch.randint(0, 255, (1, *shape), dtype=torch.uint8)
    scores = network(image)
    assert scores.shape == (1, outputs, *shape[:2])
    scores.square().sum().backward()
    assert [name for name, p in network.named_parameters() if p.requires_grad and p.grad is None] == []
    assert not any(isinstance(m, torch.nn.BatchNorm2d) and m.training for m in network.modules())
    rebuilt = Segmenter.for_task(task, replace(settings, encoder="gone"), 3, network.body.encoder_config)
    rebuilt.load_state_dict(network.state_dict())
    torch.testing.assert_close(rebuilt.eval()(image), network.eval()(image))


@pytest.mark.parametrize("cells", [2, 3, 6])
def test_the_exportable_pool_equals_torchs(cells):
    maps = torch.randn(2, 3, 4, 17)
    torch.testing.assert_close(GridPool(cells)(maps), torch.nn.functional.adaptive_avg_pool2d(maps, cells))


def saved(name, folder):
    model = timm.create_model(name).eval()
    save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(f'{{"architecture": "{name}"}}')
    return model


@pytest.mark.parametrize("architecture", ["deeplabv3+", "deeplabv2"])
def test_pretrained_weights_come_from_a_folder(architecture, tmp_path):
    source = saved("resnet10t", tmp_path)
    loaded = Segmenter(NetworkSettings(architecture, str(tmp_path)), 2).body.encoder.parameters()
    torch.testing.assert_close(next(loaded), next(source.parameters()))


def test_the_first_layer_is_kept_when_the_box_channel_is_added(tmp_path):
    source = next(saved("resnet10t", tmp_path).parameters())
    first = next(Segmenter(NetworkSettings(encoder=str(tmp_path)), 1, boxed=True).body.encoder.parameters())
    torch.testing.assert_close(first[:, :3], source)
    assert (first.shape[1], first.requires_grad, bool(first[:, 3].any())) == (4, True, False)


def test_missing_weights_are_an_error(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(BoxsegError, match="boxseg download"):
        Segmenter(NetworkSettings(encoder="resnet152.a1_in1k"), 2)


def test_our_mobilenet_equals_timms(tmp_path):
    source, trunk, images = saved("mobilenetv3_large_100", tmp_path), MobileNetTrunk().eval(), torch.randn(1, 3, 64, 96)
    trunk.load_pretrained(str(tmp_path))
    torch.testing.assert_close(trunk(images)[-1], source.blocks[:6](source.bn1(source.conv_stem(images))))


def test_a_frozen_encoder_sees_each_image_once(small_encoder):
    network, calls = Segmenter(NetworkSettings("dinov2", **small_encoder("dinov2")), 2).eval().requires_grad_(False), []
    images = torch.randint(0, 255, (2, 28, 42, 3))
    expected = network(images)
    network.body.encoder.register_forward_hook(lambda *_: calls.append(1))
    with remembering():
        network(images)
        torch.testing.assert_close(network(images.flip(0)).flip(0), expected, atol=1e-2, rtol=0)
    assert len(calls) == 2
