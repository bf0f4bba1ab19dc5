"""Settings do what they say or are refused, and shared files hold no folder of this machine."""

import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import boxseg
import fabricate
from boxseg.models.pretrained import transformers_model
from fabricate import TINY


def test_the_box_channel_trains_in_a_frozen_encoder(voc, small_encoder, tmp_path):
    settings = {"task": "instance", "model": small_encoder("dinov2") | {"image_size": 56}, "trainer.max_steps": 2}
    run = boxseg.train(voc, tmp_path, labels="box", settings=settings | {"data.holdout": 0})
    key = "embeddings.patch_embeddings.projection.weight"
    pretrained = load_file(f"{small_encoder('dinov2')['encoder']}/model.safetensors")[key]
    first, second = (load_file(run.path / f"round-{n}/model.safetensors")[f"body.encoder.{key}"] for n in (1, 2))
    assert torch.equal(second[:, :3], pretrained)
    assert first[:, 3].abs().min() > 0 < (second - first).abs().max()


@pytest.mark.parametrize("key", ["num_nodes", "num_sanity_val_steps", "use_distributed_sampler", "enable_progress_bar"])
def test_a_trainer_setting_that_would_be_dropped_is_refused(voc, tmp_path, key):
    with pytest.raises(boxseg.BoxsegError, match=f"sets trainer.{key} itself"):
        boxseg.train(voc, tmp_path, settings={f"trainer.{key}": 1})


def test_segment_notices_new_weights(instance_run, tmp_path):
    shutil.copy(instance_run.path / "model.safetensors", tmp_path)
    image, ((_, box, _), _) = fabricate.scene(0)
    assert boxseg.segment(image, [box], "box-net", model=tmp_path).any()
    fabricate.write(tmp_path / "model.safetensors", "damaged")
    with pytest.raises(boxseg.BoxsegError, match="damaged"):
        boxseg.segment(image, [box], "box-net", model=tmp_path)


def test_a_url_is_no_output_folder(voc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(boxseg.BoxsegError, match="is a URL"):
        boxseg.label(voc, "s3://bucket/labels", method="box")
    assert not list(tmp_path.iterdir())


def test_a_half_precision_checkpoint_is_loaded_in_full_precision(tiny_sam, tmp_path):
    from transformers import SamModel

    SamModel.from_pretrained(tiny_sam).half().save_pretrained(tmp_path)
    assert transformers_model(SamModel, str(tmp_path)).dtype == torch.float32


def test_kernels_compile_where_no_cache_can_be_written():
    """A function with no source file has no place for a cache either."""
    code = "from boxseg.structures.jit import kernel; assert kernel(lambda x: x + 1)(1) == 2"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_shared_files_name_no_folder(small_encoder, tmp_path):
    home = tmp_path / "alice-private"
    data = fabricate.table(home / "data", 5)
    (home / "data/images/im4.png").write_text("damaged")
    fabricate.write(data, data.read_text() + "C:\\Users\\alice-private\\gone.png,disc,1,1,9,9\n")
    labels = boxseg.label(data, home / "labels", method="box")
    encoder = shutil.copytree(small_encoder("dinov2")["encoder"], home / "encoder")
    settings = TINY | {"model.architecture": "dinov2", "model.encoder": str(encoder), "model.image_size": 56}
    run = boxseg.train(data, home / "run", config="demo", labels=labels, wandb="test", settings=settings)
    shared = [boxseg.report(labels), boxseg.report(run), *run.path.rglob("*.ckpt"), *run.path.rglob("*.safetensors")]
    assert len(shared) == 6
    assert [path for path in shared if b"alice-private" in path.read_bytes()] == []
    assert "im4.png" in shared[0].read_text()
    (log,) = run.path.glob("wandb/offline-run-*/*.wandb")
    assert b"alice-private" not in log.read_bytes()
