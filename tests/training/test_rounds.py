"""The user's Trainer settings and own classes in `train`."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.strategies import SingleDeviceStrategy
from safetensors.torch import load_file

import boxseg
import fabricate
from boxseg import BoxsegError
from boxseg.datamodules.augmentation import A
from boxseg.engine.recipes import load_recipe
from boxseg.store.run_folder import RunFolder
from fabricate import TINY, scene
from own import Ellipse, Net, Recorder, ScaledLoss

SETTINGS = TINY | {"validation_labels": "ellipse", "model.dropout": 0, "clean_up.crf": False}


def train(data, out, settings=None, **options):
    options = {"config": "demo", "labels": "ellipse"} | options
    return boxseg.train(data, out, settings=SETTINGS | (settings or {}), **options)


def test_objects_pass_through_every_round(voc, tmp_path):
    recorder, network = Recorder(), Net()
    before = network[0].weight.clone()
    kept = ModelCheckpoint(monitor="val/box_miou", mode="max")
    settings = {
        "network": network,
        "loss": ScaledLoss(0),
        "optimiser.class_path": torch.optim.SGD,
        "trainer.callbacks": [recorder, kept, LearningRateMonitor("step")],
        "trainer.logger": CSVLogger(tmp_path / "mine", name="", version=""),
        "trainer.strategy": SingleDeviceStrategy("cpu"),
        "trainer.plugins": [TorchCheckpointIO()],
        "trainer.benchmark": True,
    }
    run = train(voc, tmp_path / "run", settings, rounds=2)
    assert len(recorder.rates) == 8
    assert recorder.rates[:4] == recorder.rates[4:]
    assert RunFolder(run.path).curves()["loss"] == dict.fromkeys(range(1, 9), 0)
    rows = np.genfromtxt(tmp_path / "mine/metrics.csv", delimiter=",", names=True)
    assert rows["step"][rows["loss"] == 0].tolist() == list(range(8))
    assert Path(kept.best_model_path).is_file()
    assert torch.equal(load_file(run.path / "model.safetensors")["body.0.weight"], before)
    assert network[0].weight.grad is None
    assert not torch.backends.cudnn.benchmark
    assert train(voc, run.path, settings | {"trainer.callbacks": []}, rounds=2).rounds == run.rounds
    with pytest.raises(BoxsegError, match="was an object"):
        boxseg.train(voc, tmp_path / "again", config=run.path / "config.yaml")


def test_a_run_refuses_an_object_of_the_same_class_with_other_arguments(voc, tmp_path):
    flip = A.Compose([A.HorizontalFlip(), A.Resize(64, 64)])
    settings = {"network": Net(), "loss": ScaledLoss(1), "transform": flip, "trainer.max_steps": 1}
    run = train(voc, tmp_path, settings, rounds=1)
    assert train(voc, tmp_path, settings | {"network": Net().eval()}, rounds=1).rounds == run.rounds
    others = {"network": Net().append(torch.nn.ReLU()), "loss": ScaledLoss(2), "transform": A.Compose([flip[1]])}
    for name, other in others.items():
        with pytest.raises(BoxsegError, match=f"other arguments of the {name}"):
            train(voc, tmp_path, settings | {name: other}, rounds=1)


def test_early_stopping_starts_afresh_in_each_round_and_holds_after_a_stop(voc, tmp_path, monkeypatch):
    def settings(recorder):
        never_better = EarlyStopping("val/box_miou", mode="max", min_delta=1, patience=2)
        return {"trainer.callbacks": [never_better, recorder], "trainer.max_steps": 12, "data.validations": 6}

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("boxseg.engine.rounds.save_model", lambda *_: (_ for _ in ()).throw(MemoryError))
        train(voc, tmp_path, settings(first := Recorder()), rounds=3)
    train(voc, tmp_path, settings(rest := Recorder()), rounds=3)
    assert (len(first.rates), len(rest.rates)) == (6, 12)


def test_accumulating_equals_a_larger_batch_and_resumes(voc, tmp_path):
    class Interrupt(Recorder):
        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            if batch_idx == 7:
                raise MemoryError

    shared = {"optimiser.name": "sgd", "trainer.max_steps": None, "data.epochs": 3}
    halves = shared | {"data.batch_size": 2, "trainer.accumulate_grad_batches": 2}
    with pytest.raises(MemoryError):
        train(voc, tmp_path / "b", halves | {"trainer.callbacks": Interrupt()})
    runs = train(voc, tmp_path / "a", shared), train(voc, tmp_path / "b", halves)
    assert [list(RunFolder(run.path).curves()["val/miou"]) for run in runs] == [[3, 6], [3, 6]]
    last = (torch.load(run.path / "round-1/checkpoints/last.ckpt")["state_dict"] for run in runs)
    torch.testing.assert_close(*last, atol=1e-5, rtol=1e-3)


def test_a_recipe_names_its_classes_on_every_rank(voc, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    flips = [{"class_path": "albumentations.VerticalFlip", "init_args": {"p": 0.5}}]
    recipe = {
        "base": "demo",
        "labels": {"class_path": "own.Ellipse", "init_args": {"quality": 0.25}},
        "network": {"class_path": "own.Net", "init_args": {"classes": 3}},
        "loss": {"class_path": "own.ScaledLoss"},
        "optimiser": {"class_path": "torch.optim.RMSprop", "init_args": {"momentum": 0.5}},
        "transform": {"class_path": "albumentations.Compose", "init_args": {"transforms": flips}},
        "trainer": {
            "callbacks": [{"class_path": "own.Recorder", "init_args": {"folder": str(tmp_path)}}],
            "strategy": {
                "class_path": "pytorch_lightning.strategies.DDPStrategy",
                "init_args": {"static_graph": False},
            },
        },
    }
    config = fabricate.write(tmp_path / "recipe.yaml", yaml.safe_dump(recipe))
    settings = SETTINGS | {"trainer.max_steps": 20, "loss.init_args.scale": "2"}
    run = boxseg.train(voc, tmp_path / "run", config=config, rounds=2, device="cpu", devices=2, settings=settings)
    assert [(tmp_path / f"rank-{n}").read_text() for n in (0, 1)] == ["DDPStrategy RMSprop ScaledLoss Net"] * 2
    assert run.rounds[1]["val/miou"] > 0.6
    assert {each.quality for each in boxseg.LabelFolder(run.path / "round-1/labels").objects()} == {0.25}
    assert load_recipe(str(run.path / "config.yaml"), {}).loss["init_args"] == {"scale": 2}
    assert b"own.Net" not in (run.path / "model.safetensors").read_bytes()

    with pytest.raises(BoxsegError, match="--network"):
        boxseg.predict(run, voc, tmp_path / "masks")
    graph = boxseg.export(run, tmp_path / "model", format="pt2", network="own.Net", network_options={"classes": "3"})
    image = scene(8)[0]
    scores = torch.export.load(graph).module()(torch.tensor(image)[None])
    assert (scores[0].argmax(0).numpy() == boxseg.load(graph, network=Net())(image)).mean() > 0.999


def test_a_box_to_mask_network_of_ones_own_relabels_and_predicts(voc, tmp_path):
    settings = {"task": "instance", "network": Net(1, channels=4), "trainer.max_steps": 20, "optimiser.lr": 0.05}
    run = train(voc, tmp_path / "run", settings, rounds=2)
    masks = boxseg.predict(run, voc, tmp_path / "masks", split="val", detections="input", network=Net(1, channels=4))
    assert boxseg.evaluate(masks, voc, split="val").label_iou == pytest.approx(
        run.rounds[run.chosen - 1]["val/miou"], abs=1e-3
    )


@pytest.mark.parametrize(
    "with_quality",
    [
        lambda quality: {"labels": "own.Ellipse", "settings": {"label_options.quality": str(quality)}},
        lambda quality: {"labels": Ellipse(quality)},
    ],
    ids=["options", "object"],
)
def test_a_generator_takes_arguments_and_a_run_keeps_them(voc, tmp_path, with_quality):
    run = train(voc, tmp_path, **with_quality(0.25))
    assert {each.quality for each in boxseg.LabelFolder(run.path / "round-1/labels").objects()} == {0.25}
    assert train(voc, tmp_path, **with_quality(0.25)).rounds == run.rounds
    with pytest.raises(BoxsegError, match=r"was begun with other .*0\.25"):
        train(voc, tmp_path, **with_quality(0.5))


def test_images_that_a_reviewer_rejected_are_left_out(tmp_path):
    data = fabricate.voc(tmp_path / "data", 4, 2)
    fabricate.write(data / "ImageSets/Segmentation/train.txt", "im0\nim1\nim2\n")  # im3 is in no split
    rejected = fabricate.write(tmp_path / "rejected.txt", "im1\nim3\nim4.png\n")
    run = train(data, tmp_path / "run", leave_out=rejected)
    assert list(boxseg.LabelFolder(run.path / "round-1/labels").samples) == ["im0", "im2"]
    assert list(boxseg.LabelFolder(run.path / "validation-labels").samples) == ["im5"]
    with pytest.raises(BoxsegError, match="im77"):
        train(data, tmp_path / "other", leave_out=fabricate.write(rejected, "im77\n"))


def test_another_class_drops_the_arguments_of_the_base_recipes(tmp_path):
    base = fabricate.write(tmp_path / "base.yaml", "loss: {class_path: own.ScaledLoss, init_args: {scale: 2}}")
    assert load_recipe(str(base), {"loss.class_path": "torch.nn.NLLLoss"}).loss == {"class_path": "torch.nn.NLLLoss"}
    assert load_recipe(str(base), {"loss": "null"}).loss is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"loss": "own.Missing"}, "cannot be imported"),
        ({"loss": {"class_path": "own.ScaledLoss", "init_args": {"size": 1}}}, "ScaledLoss cannot be made"),
        ({"loss.init_args.scale": 2}, "loss takes a class_path"),
        ({"optimiser": {"class_path": "torch.optim.SGD", "init_args": {"size": 1}}}, "optimiser"),
        ({"optimiser": {"class_path": "torch.optim.SGD", "init_args": {"lr": 1}}}, r"optimiser\.lr"),
        ({"network": Net(5)}, r"\(batch, 3, height, width\)"),
        ({"trainer.callbacks": ["own.Net"]}, "cannot take a Net"),
        ({"trainer.strategy": "ddp_spawn"}, "must not start processes"),
        ({"label_options.size": 1}, "takes no argument size"),
    ],
)
def test_a_mistake_is_named_before_any_work(voc, tmp_path, settings, cause):
    with pytest.raises(BoxsegError, match=cause):
        train(voc, tmp_path / "run", settings)
    assert not (tmp_path / "run").exists()
