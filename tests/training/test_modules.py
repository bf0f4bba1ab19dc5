"""The modules and DataModules in a user's own Trainer."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.cli import LightningCLI
from pytorch_lightning.loggers import CSVLogger
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, TensorDataset

import boxseg
import fabricate
from boxseg import BoxsegError
from boxseg.datamodules.augmentation import A
from fabricate import iou, scene
from own import QUIET, Net, Recorder

pytestmark = pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")
SMALL = {"encoder": "test_resnet", "pretrained": False}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def labels(voc, tmp_path_factory):
    return boxseg.label(voc, tmp_path_factory.mktemp("labels"), method="ellipse")


@pytest.fixture
def data(voc, labels):
    return boxseg.SemanticDataModule(voc, labels=labels, batch_size=4, image_size=64)


def fit(model, *data, **arguments):
    trainer = Trainer(**QUIET | arguments)
    trainer.fit(model, *data)
    return trainer


def pairs(count=8, classes=3):
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(count, 3, 64, 64, generator=generator)
    return TensorDataset(images, torch.randint(classes, (count, 64, 64), generator=generator))


def fit_rows(rows):
    return fit(boxseg.SemanticModule(Net(), 3), DataLoader(rows), DataLoader(rows), max_epochs=1)


def true_classes(seed):
    return sum((kind + 1) * mask for kind, _, mask in scene(seed)[1])


def test_a_unet_with_a_dice_loss_trains_by_epochs_and_loads(voc, labels):
    def unet():
        return smp.Unet("tu-test_resnet", encoder_weights=None, decoder_channels=(16, 16, 16, 16, 16), classes=3)

    torch.manual_seed(0)
    data = boxseg.SemanticDataModule(voc, images=None, labels=labels, batch_size=2, image_size=64, transform=None)
    loss = smp.losses.DiceLoss("multiclass", ignore_index=255)
    model = boxseg.SemanticModule(unet(), classes=data.classes, loss=loss, lr=1e-2)
    stop = EarlyStopping("val/box_miou", mode="max", patience=20)
    trainer = fit(model, data, max_epochs=12, callbacks=[stop], logger=CSVLogger("logs"), log_every_n_steps=4)
    assert trainer.global_step == 12 * 4
    assert trainer.callback_metrics["val/miou"] > 0.7
    assert "val/box_miou" in Path("logs/lightning_logs/version_0/metrics.csv").read_text()

    checkpoint = trainer.checkpoint_callback.best_model_path
    predictor = boxseg.load(checkpoint, network=unet())
    assert predictor.classes == ("background", "disc", "square")
    masks = boxseg.predict(checkpoint, voc, "masks", split="val", network=unet())
    assert boxseg.evaluate(masks, voc, split="val").miou == pytest.approx(
        float(trainer.callback_metrics["val/miou"]), abs=2e-3
    )
    assert (predictor(scene(8)[0]) == true_classes(8)).mean() > 0.85
    for load in (boxseg.load, boxseg.SemanticModule.load_from_checkpoint):
        with pytest.raises(BoxsegError, match="network=MyNet"):
            load(checkpoint)
        with pytest.raises(BoxsegError, match="not fit"):
            load(checkpoint, network=Net())


@pytest.mark.parametrize(
    "form", [boxseg.LabelFolder, lambda result: result, lambda result: str(result.path), "ellipse"]
)
def test_labels_come_as_a_folder_a_result_a_path_or_a_method(voc, labels, data, form):
    other = boxseg.SemanticDataModule(
        voc, labels=form if form == "ellipse" else form(labels), batch_size=4, image_size=64
    )
    fit(boxseg.SemanticModule(Net(), other.classes), other, max_steps=1)
    images, targets = next(iter(other.train_dataloader()))
    assert (images.shape, images.dtype, targets.dtype) == ((4, 3, 64, 64), torch.float32, torch.int64)
    assert torch.equal(targets, next(iter(data.train_dataloader()))[1])
    assert torch.equal(other.val_dataset[0]["labels"], data.val_dataset[0]["labels"])
    assert Path("boxseg_labels").exists() == (form == "ellipse")


def test_a_data_set_takes_ordinary_indices(data):
    examples = data.train_dataset
    assert (len(examples), len(list(examples)), len(data.train_dataloader()), len(data.val_dataset)) == (8, 8, 2, 3)
    assert examples[-1][0].shape == (3, 64, 64)
    assert any(not torch.equal(examples[0][0], examples[0][0]) for _ in range(5))
    model = boxseg.SemanticModule(Net(), data.classes)
    fit(model, DataLoader(examples, 4, shuffle=True), DataLoader(data.val_dataset, 3), max_epochs=1)
    assert (model.card().network.image_size, model.card().network.square) == (64, True)


@pytest.mark.parametrize(
    ("arguments", "steps"),
    [
        ({"max_epochs": 10}, 40),
        ({"max_steps": 40}, 40),
        ({"max_epochs": 20, "accumulate_grad_batches": 3}, 40),
        ({"max_epochs": 20, "limit_train_batches": 2}, 40),
        ({"max_epochs": 10, "max_steps": 500}, 40),
    ],
)
def test_the_learning_rate_rises_to_its_peak_and_falls_with_ones_own_loader(arguments, steps):
    recorder = Recorder()
    model = boxseg.SemanticModule(Net(), 3, lr=0.01)
    fit(model, DataLoader(pairs(), 2), callbacks=[recorder], enable_checkpointing=False, **arguments)
    assert recorder.rates == pytest.approx([0.005] + [0.01 * (1 - k / steps) ** 0.9 for k in range(1, steps)])


def test_the_learning_rate_stays_at_its_peak_where_the_runs_length_is_unknown():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(DataLoader(pairs(), 2))

    recorder = Recorder()
    fit(boxseg.SemanticModule(Net(), 3, lr=0.01), DataLoader(Stream(), None), callbacks=[recorder], max_epochs=2)
    assert recorder.rates == [0.01] * 8


def test_a_network_by_name_is_called_tested_and_rebuilt_from_a_plain_checkpoint(data, monkeypatch):
    model = boxseg.SemanticModule("unet", data.classes, **SMALL, lr=0.002, class_weights=data.class_weights())
    trainer = fit(model, data, max_epochs=2)
    images = torch.randn(2, 3, 50, 70)
    assert model.eval()(images).shape == (2, 3, 50, 70)
    assert trainer.test(model, data, verbose=False)[0]["test/miou"] == trainer.validate(model, data)[0]["val/miou"]
    predicted = dict(zip([each["name"] for each in data.predict_dataset], trainer.predict(model, data), strict=True))

    monkeypatch.setattr("boxseg.models.pretrained.TimmEncoder.named", None)  # which could download
    (checkpoint,) = Path("checkpoints").glob("*.ckpt")
    again = boxseg.SemanticModule.load_from_checkpoint(checkpoint)
    assert (again.hparams.lr, again.hparams.classes) == (0.002, ["background", "disc", "square"])
    torch.testing.assert_close(again.eval()(images), model.eval()(images))
    torch.testing.assert_close(again.class_weights, data.class_weights())
    assert (boxseg.load(checkpoint)(scene(8)[0]) == predicted["im8"][0].numpy()).mean() > 0.999


@pytest.mark.parametrize("workers", [0, 1])
def test_a_resumed_trainer_ends_where_an_unbroken_one_does(voc, labels, workers):
    def run(epochs=3, checkpoint=None, callbacks=()):
        torch.manual_seed(0)
        data = boxseg.SemanticDataModule(voc, labels=labels, batch_size=4, image_size=64, num_workers=workers)
        model = boxseg.SemanticModule(Net(), data.classes)
        Trainer(max_epochs=epochs, callbacks=list(callbacks), **QUIET).fit(model, data, ckpt_path=checkpoint)
        return model.state_dict()

    whole = run(callbacks=[ModelCheckpoint("all", "{epoch}", save_top_k=-1)])
    torch.testing.assert_close(run(checkpoint="all/epoch=0.ckpt"), whole)


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true", "64-true"])
def test_other_precisions_train_validate_and_load(data, precision):
    trainer = fit(boxseg.SemanticModule(Net(), data.classes), data, max_epochs=1, precision=precision)
    assert 0 < trainer.callback_metrics["val/miou"] < 1
    assert boxseg.load(trainer.checkpoint_callback.best_model_path, network=Net())(scene(0)[0]).shape == (64, 96)


def test_a_checkpoint_cannot_name_code(data, tmp_path, monkeypatch):
    fit(boxseg.SemanticModule("unet", data.classes, **SMALL), data, max_steps=1).save_checkpoint("good.ckpt")
    fabricate.write(tmp_path / "trap.py", "open('sprung', 'w').close()\nNet = dict")
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = torch.load("good.ckpt")
    named = {"_instantiator": "trap.Net", "_class_path": "trap.Net", "network": "trap.Net"}
    checkpoint["hyper_parameters"] |= named
    checkpoint["datamodule_hyper_parameters"] |= named | {"labels": "trap.Net"}
    torch.save(checkpoint, "passed-over.ckpt")
    assert boxseg.SemanticModule.load_from_checkpoint("passed-over.ckpt").network.settings.architecture == "unet"
    assert (
        boxseg.SemanticDataModule.load_from_checkpoint("passed-over.ckpt", source=data._selection.sources).batch_size
        == 4
    )

    for key, value in (("loss", "trap.Net"), ("optimiser", {"class_path": "trap.Net"}), ("optimiser", "trap.Net")):
        torch.save(checkpoint | {"hyper_parameters": {key: value}}, "refused.ckpt")
        with pytest.raises(BoxsegError, match=key):
            boxseg.SemanticModule.load_from_checkpoint("refused.ckpt")
    torch.save(checkpoint | {"boxseg": checkpoint["boxseg"].replace('"unet"', '"trap.Net"')}, "described.ckpt")
    torch.save(checkpoint | {"more": partial(open, "sprung", "w")}, "pickled.ckpt")
    for name in ("described.ckpt", "pickled.ckpt"):
        for load in (boxseg.load, boxseg.SemanticModule.load_from_checkpoint):
            with pytest.raises(BoxsegError, match=r"no architecture|only code could rebuild"):
                load(name)
    assert not Path("sprung").exists()


def test_ones_own_transform_optimiser_and_weighted_loss_are_used(voc, labels):
    pad = A.Compose([A.PadIfNeeded(96, 96, fill_mask=255)])
    data = boxseg.SemanticDataModule(voc, labels=labels, batch_size=4, image_size=64, transform=pad)
    assert (data.train_dataset[0][1] == 255).sum() == 96**2 - 64**2
    loss = torch.nn.CrossEntropyLoss(torch.tensor([1.0, 2, 2]))  # whose own index for ignore is -100
    model = boxseg.SemanticModule(Net(), data.classes, loss=loss, optimiser=partial(torch.optim.RMSprop, lr=0.03))
    trainer = fit(model, data, max_steps=2)
    assert (type(trainer.optimizers[0]), model.hparams.lr) == (torch.optim.RMSprop, 0.03)
    trainer.save_checkpoint("model.pt")
    assert boxseg.SemanticModule.load_from_checkpoint("model.pt", network=Net()).loss is None
    with pytest.raises(BoxsegError, match="ignore_index=255"):
        fit(boxseg.SemanticModule(Net(), data.classes, loss=smp.losses.DiceLoss("multiclass")), data, max_steps=1)


@pytest.mark.parametrize("loss", [None, torch.nn.CrossEntropyLoss(ignore_index=255)])
def test_a_batch_of_ignore_costs_nothing(loss):
    batch = TensorDataset(torch.randn(2, 3, 64, 64), torch.full((2, 64, 64), 255))
    trainer = fit(boxseg.SemanticModule(Net(), 3, loss=loss), DataLoader(batch, 2), max_steps=1)
    assert trainer.callback_metrics["loss"] == 0


def test_with_more_than_254_classes_255_is_a_class(tmp_path):
    fabricate.save(tmp_path / "many/a.png", scene(0)[0])
    rows = [f"a.png,c{k:03},{3 * (k % 30)},{3 * (k // 30)},{3 * (k % 30) + 3},{3 * (k // 30) + 3}" for k in range(300)]
    table = fabricate.write(tmp_path / "many/boxes.csv", "\n".join(["file,class,xmin,ymin,xmax,ymax", *rows]))
    still = {"data.holdout": 0, "data.scale": [1, 1]}
    data = boxseg.SemanticDataModule(table, labels="box", batch_size=1, crop_size=96, settings=still)
    assert set(data.train_dataset[0][1].unique().tolist()) == {*range(301), 65535}
    model = boxseg.SemanticModule(Net(301), data.classes)
    only_255 = TensorDataset(torch.randn(1, 3, 64, 64), torch.full((1, 64, 64), 255))
    assert fit(model, DataLoader(only_255), max_steps=1).callback_metrics["loss"] > 1
    assert fit(model, data, max_steps=1).callback_metrics["loss"].isfinite()
    with pytest.raises(BoxsegError, match="ignore_index=65535"):
        boxseg.SemanticModule(Net(301), data.classes, loss=torch.nn.CrossEntropyLoss(ignore_index=255))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda data: fit(boxseg.SemanticModule(Net(21), data.classes), data), r"\(batch, 3, height, width\)"),
        (lambda data: fit(boxseg.SemanticModule(Net(), ["square", "disc"]), data), "classes=data.classes"),
        (lambda data: fit(boxseg.SemanticModule(Net(), ["square", "cat"]), data), "classes=data.classes"),
        (lambda data: Trainer(**QUIET).test(boxseg.SemanticModule(Net(), ["square", "disc"]), data), "data.classes"),
        (lambda data: fit_rows([(torch.zeros(3, 64, 64), torch.ones(64, 64) / 255)]), "integers"),
        (lambda data: fit_rows([(torch.zeros(3, 64, 64), torch.ones(1, 64, 64).long())]), "integers"),
        (lambda data: fit_rows([{"image": torch.zeros(3, 64, 64), "y": 0}]), "image and mask"),
        (lambda data: boxseg.SemanticModule("unett", 3), "did you mean unet"),
        (lambda data: boxseg.SemanticModule(Net, 3), "torch.nn.Module"),
        (lambda data: boxseg.SemanticModule(Net(), "disc"), "list of names"),
        (lambda data: boxseg.SemanticModule(Net(), 3, optimiser=torch.optim.SGD(Net().parameters())), "makes one"),
        (lambda data: boxseg.SemanticDataModule("x", settings={"optimiser.lr": 1}), "no setting optimiser.lr"),
    ],
)
def test_a_mistake_is_named(data, make, cause):
    with pytest.raises(BoxsegError, match=cause):
        make(data)


def test_a_batch_may_be_a_dictionary_with_a_mask():
    trainer = fit_rows([{"image": image, "mask": mask} for image, mask in pairs(2)])
    assert {"loss", "val/miou"} <= trainer.callback_metrics.keys()


def test_numpys_values_leave_a_checkpoint_that_loads_and_a_new_rate_moves_the_encoders_too(data):
    names, rate = list(np.array(data.classes)), np.float64(0.01)
    model = boxseg.SemanticModule(Net(), names, lr=rate, encoder_lr=rate / 10, class_weights=np.ones(3))
    fit(model, data, max_steps=1).save_checkpoint("model.ckpt")
    again = boxseg.SemanticModule.load_from_checkpoint("model.ckpt", network=Net(), lr=1e-4)
    assert (again.classes, again.hparams.encoder_lr) == (data.classes, pytest.approx(1e-5))


def test_a_subclass_may_save_its_hyperparameters(data):
    class Mine(boxseg.SemanticModule):
        def __init__(self, network, classes, lr=None, alpha=1.0):
            super().__init__(network, classes, lr=lr)
            self.save_hyperparameters()

    fit(Mine(Net(), data.classes, alpha=2.0), data, max_steps=1).save_checkpoint("mine.ckpt")
    assert Mine.load_from_checkpoint("mine.ckpt", network=Net()).hparams.alpha == 2


def test_what_a_module_learns_from_its_data_travels_with_its_weights(data):
    """The `state_dict` is all that comes back from the processes of `ddp_spawn`."""
    spawned, main = boxseg.SemanticModule(Net(), 3), boxseg.SemanticModule(Net(), 3)
    fit(spawned, DataLoader(ConcatDataset([data.train_dataset] * 2)), max_steps=1)
    main.load_state_dict(spawned.state_dict())
    assert (main.classes, main.card().network.image_size, main.card().network.square) == (data.classes, 64, True)


def test_lightnings_command_line_takes_classes(voc, labels, monkeypatch):
    model = {
        "network": {"class_path": "own.Net"},
        "classes": 3,
        "loss": {"class_path": "own.ScaledLoss"},
        "optimiser": {"class_path": "torch.optim.SGD", "init_args": {"lr": 0.1}},
    }
    data = {"source": str(voc), "labels": str(labels.path), "image_size": 64}
    monkeypatch.setattr(sys, "argv", ["script.py"])
    config = {"model": model, "data": data, "trainer": QUIET | {"max_epochs": 1}}
    trainer = LightningCLI(boxseg.SemanticModule, boxseg.SemanticDataModule, args={"fit": config}).trainer
    assert (type(trainer.optimizers[0]), trainer.model.hparams.lr) == (torch.optim.SGD, 0.1)
    assert boxseg.load(trainer.checkpoint_callback.best_model_path, network=Net()).classes[1] == "disc"


@pytest.mark.parametrize("is_made", [False, True])
def test_an_edit_reaches_the_next_fit(voc, is_made):
    labels = "ellipse" if is_made else boxseg.label(voc, "labels", method="ellipse").path
    data = boxseg.SemanticDataModule(voc, labels=labels, image_size=64, transform=dict)
    fit(boxseg.SemanticModule(Net(), data.classes), data, max_epochs=1)
    assert not (data.train_dataset[0][1] == 255).any()
    folder = boxseg.LabelFolder(next(Path().glob("**/semantic/im0.png")).parents[1])
    folder.reject(folder.objects("im0")[0].id)
    fit(boxseg.SemanticModule(Net(), data.classes), data, max_epochs=1, default_root_dir="elsewhere")
    assert (data.train_dataset[0][1] == 255).any()


TWO_PROCESSES = """
import json, sys, torch, boxseg
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader
from own import QUIET, Net

def train(devices):
    torch.manual_seed(0)
    data = boxseg.SemanticDataModule(sys.argv[1], labels="ellipse", batch_size=4, image_size=64)
    model = boxseg.SemanticModule(Net(), data.classes, optimiser="sgd", lr=0.1)
    trainer = Trainer(max_epochs=3, devices=devices, **QUIET)
    trainer.fit(model, data)
    scores = [trainer.validate(model, each, verbose=False)[0] for each in (data, DataLoader(data.val_dataset, 2))]
    if trainer.is_global_zero:
        json.dump([trainer.global_step, *scores], open(f"{devices}.json", "w"))

train(int(sys.argv[2]))
"""


def test_two_processes_learn_and_score_as_one_does(voc, tmp_path, monkeypatch):
    """Lightning starts the second process. The three validation images do not divide between the two."""
    fabricate.write(tmp_path / "script.py", TWO_PROCESSES)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    subprocess.run([sys.executable, "script.py", voc, "2"], check=True, timeout=300)
    monkeypatch.setattr(sys, "argv", ["script.py", str(voc), "1"])
    exec(TWO_PROCESSES, {})
    (steps, *one), (two_steps, *two) = (json.loads(Path(f"{n}.json").read_text()) for n in (1, 2))
    assert steps == two_steps == 6
    assert two == [pytest.approx(each, abs=2e-4) for each in one]


def test_a_box_to_mask_network_of_ones_own_learns_and_loads(voc):
    torch.manual_seed(0)
    turn = A.Compose([A.RandomRotate90(), A.PadIfNeeded(64, 64, fill_mask=255)])
    data = boxseg.BoxToMaskDataModule(voc, labels="ground-truth", batch_size=4, image_size=56, transform=turn)
    crop, (foreground, labelled) = data.train_dataset[0]
    assert (crop.shape, int(labelled.sum())) == ((4, 64, 64), 56**2)
    assert (foreground * crop[3]).sum() > 0.85 * foreground.sum() > 0
    model = boxseg.BoxToMaskModule(Net(1, channels=4), loss=smp.losses.DiceLoss("binary", ignore_index=255), lr=0.05)
    trainer = fit(model, data, max_epochs=8)
    assert trainer.test(model, data, verbose=False)[0]["test/miou"] > 0.8
    predictor = boxseg.load(trainer.checkpoint_callback.best_model_path, network=Net(1, channels=4))
    image, ((_, box, true), _) = scene(int(data.predict_dataset[0]["name"].removeprefix("im")))
    assert predictor.classes == data.classes
    assert iou(predictor(image, [box])[0], true) > 0.8
    assert iou(trainer.predict(model, data)[0][0].numpy(), predictor(image, [box])[0]) > 0.99


def test_a_box_to_mask_module_takes_index_masks_from_ones_own_loader():
    loader = DataLoader(TensorDataset(torch.randn(4, 4, 64, 64), torch.tensor([0, 1, 1, 255]).repeat(4, 64, 16)), 2)
    trainer = fit(boxseg.BoxToMaskModule("fpn", **SMALL), loader, loader, max_epochs=1)
    assert set(trainer.callback_metrics) == {"loss", "val/miou"}
    again = boxseg.BoxToMaskModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert again(torch.randn(1, 4, 64, 64)).shape == (1, 1, 64, 64)


@pytest.mark.parametrize(("name", "transform"), [("box-sam", None), ("box-sam-fast", A.Compose([A.VerticalFlip()]))])
def test_box_sam_is_fine_tuned_in_a_plain_trainer(voc, name, transform):
    options = {"batch_size": 2, "image_size": 96, "transform": transform, "settings": {"model.architecture": name}}
    data = boxseg.PromptedDataModule(voc, labels="ground-truth", **options)
    model = boxseg.PromptedModule(name, lr=1e-5)
    fit(model, DataLoader(data.train_dataset, 2), max_steps=1, enable_checkpointing=False)
    trainer = fit(model, data, max_epochs=1, limit_train_batches=2)
    assert trainer.callback_metrics["val/miou"] > 0.75
    assert len(trainer.predict(model, data)) == 6
    checkpoint, (image, ((_, box, true), _)) = trainer.checkpoint_callback.best_model_path, scene(8)
    assert iou(boxseg.load(checkpoint)(image, [box])[0], true) > 0.75
    again = boxseg.PromptedModule.load_from_checkpoint(checkpoint)
    torch.testing.assert_close(again.network.state_dict(), model.network.state_dict())


@pytest.mark.parametrize("network", [lambda: None, lambda: Net(1)], ids=["ours", "own"])
def test_a_boundary_network_trains_in_a_plain_trainer(voc, labels, network):
    flip = A.Compose([A.HorizontalFlip()])
    data = boxseg.BoundaryDataModule(voc, labels=labels, batch_size=4, crop_size=64, transform=flip)
    assert set(data.train_dataset[0][1].unique().tolist()) <= {0, 1, 2}
    model = boxseg.BoundaryModule(network(), pretrained=False)
    trainer = fit(model, data, max_epochs=1)
    assert set(trainer.test(model, data, verbose=False)[0]) == {"test/box_f1"}
    again = boxseg.BoundaryModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path, network=network())
    torch.testing.assert_close(*(trainer.predict(each, data)[0] for each in (again, model)))


def test_edits_reach_the_examples_of_every_task(voc, tmp_path):
    folder = boxseg.LabelFolder(boxseg.label(voc, tmp_path / "labels", method="ellipse"))
    rejected, corrected = folder.objects("im0")
    folder.reject(rejected.id)
    folder.replace(corrected.id, drawn := fabricate.rectangle(60, 20, 70, 30))
    folder.delete(folder.objects("im8")[0].id)
    x0, y0, x1, y1 = map(int, rejected.box)

    whole = boxseg.SemanticDataModule(voc, labels=folder, crop_size=96, transform=dict)  # which changes nothing
    target = whole.train_dataset[0][1].numpy()
    assert (target[y0:y1, x0:x1] == 255).all()
    assert ((target > 0) & (target < 255) == drawn).all()

    objects = boxseg.BoxToMaskDataModule(voc, labels=folder, settings={"clean_up.occlusion": True})
    assert len(objects.train_dataset) == 15
    assert (objects.train_dataset.items[0].indices("train") == drawn).all()
    assert ["labels" in example for example in objects.val_dataset] == [True, True, False, True, True, True]

    _, (regions,) = boxseg.BoundaryDataModule(voc, labels=folder).train_dataset.items[0]()
    assert (regions[y0:y1, x0:x1] == -1).all()
    assert np.array_equal(regions > 0, drawn)
