import json
import shutil
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file

import boxseg
import fabricate
from boxseg import BoxsegError
from boxseg.engine.splits import Selection, choose_images
from boxseg.models.semantic_module import SemanticModule
from boxseg.store.label_folder import LabelFolder
from boxseg.store.run_folder import RunFolder
from boxseg.structures.recipe import DataSettings
from fabricate import TINY


def train(data, out, settings=None, **options):
    return boxseg.train(data, out, config="demo", settings=TINY | (settings or {}), **{"labels": "box"} | options)


def weights(run):
    return load_file(run.path / "model.safetensors")


def test_a_model_learns_from_boxes_and_predicts_what_validation_scored(trained, voc, tmp_path):
    scores = boxseg.evaluate(boxseg.predict(trained, voc, tmp_path, split="val"), voc, split="val")
    assert scores.miou > 0.75
    assert scores.miou == pytest.approx(trained.rounds[0]["val/miou"], abs=0.002)


def test_a_checkpoint_predicts_any_image_and_the_crf_sharpens_it(trained, voc, tmp_path):
    checkpoint = trained.path / "round-1/checkpoints/best.ckpt"
    plain, refined = (
        boxseg.evaluate(boxseg.predict(checkpoint, voc, tmp_path / str(crf), crf=crf), voc) for crf in (False, True)
    )
    assert refined.miou > plain.miou
    fabricate.save(tmp_path / "odd.png", fabricate.scene(0, (200, 630))[0])
    folder = LabelFolder(boxseg.predict(trained, tmp_path / "odd.png", tmp_path / "odd").path)
    assert folder.semantic(folder.samples["odd"]).shape == (200, 630)


def test_a_model_file_runs_no_code(voc, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"boxseg": Trap()}, tmp_path / "a.ckpt")
    with pytest.raises(BoxsegError, match="not a boxseg model"):
        boxseg.predict(tmp_path / "a.ckpt", voc, tmp_path / "out")
    assert not (tmp_path / "sprung").exists()


def test_true_masks_change_nothing_in_a_weak_run(voc, tmp_path):
    shutil.copytree(voc, tmp_path / "boxes", ignore=shutil.ignore_patterns("SegmentationClass", "SegmentationObject"))
    with_masks, without = train(voc, tmp_path / "a", rounds=2), train(tmp_path / "boxes", tmp_path / "b", rounds=2)
    torch.testing.assert_close(weights(with_masks), weights(without), atol=0, rtol=0)
    assert [set(run.rounds[1]) for run in (with_masks, without)] == [{"val/box_miou", "val/miou"}, {"val/box_miou"}]
    assert LabelFolder(tmp_path / "a/round-2/labels").manifest["method"] == "round 2"


def test_true_masks_for_all_images_equal_ground_truth(voc, tmp_path):
    names = fabricate.write(tmp_path / "names.txt", "".join(f"im{k}\n" for k in range(8)))
    runs = [
        train(voc, tmp_path / str(k), **o)
        for k, o in enumerate([{"labels": "ground-truth"}, {"true_masks": names}, {"true_masks": 0.5}])
    ]
    torch.testing.assert_close(weights(runs[0]), weights(runs[1]))
    with pytest.raises(AssertionError):
        torch.testing.assert_close(weights(runs[0]), weights(runs[2]))
    with pytest.raises(BoxsegError, match="has none"):
        train(fabricate.table(tmp_path / "csv"), tmp_path / "x", labels="ground-truth")


def test_a_stopped_run_goes_on_from_its_checkpoint_in_the_right_round(voc, tmp_path, monkeypatch):
    settings, steps, original = {"model.dropout": 0, "trainer.max_steps": 6}, [], SemanticModule.training_step

    def step(self, batch, batch_idx):
        steps.append(self.global_step)
        if len(steps) == 11:
            raise MemoryError
        return original(self, batch)

    monkeypatch.setattr(SemanticModule, "training_step", step)
    with pytest.raises(MemoryError):
        train(voc, tmp_path / "a", settings, rounds=2)
    resumed = train(voc, tmp_path / "a", settings, rounds=2)
    assert steps[10:] == [4, 4, 5]
    whole = train(voc, tmp_path / "b", settings, rounds=2)
    assert resumed.rounds == whole.rounds
    torch.testing.assert_close(*(load_file(run.path / "round-2/model.safetensors") for run in (resumed, whole)))
    assert list(RunFolder(tmp_path / "a").curves()["val/miou"]) == [3, 6, 9, 12]
    with pytest.raises(BoxsegError, match=r"other optimiser\.lr"):
        train(voc, tmp_path / "a", settings | {"optimiser.lr": 0.5}, rounds=2)


def test_a_validation_that_was_interrupted_is_done_again(voc, tmp_path, monkeypatch):
    def interrupt(self, batch, batch_idx):
        if self.global_step == 4:
            raise KeyboardInterrupt
        original(self, batch)

    settings, original = {"model.dropout": 0}, SemanticModule.validation_step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SemanticModule, "validation_step", interrupt)
        train(voc, tmp_path / "a", settings)
    assert train(voc, tmp_path / "a", settings).rounds == train(voc, tmp_path / "b", settings).rounds
    assert list(RunFolder(tmp_path / "a").curves()["val/miou"]) == [2, 4]


def test_a_run_stopped_after_its_last_step_only_finishes(voc, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("boxseg.engine.rounds.save_model", Mock(side_effect=MemoryError))
        train(voc, tmp_path / "a")
    assert train(voc, tmp_path / "a").rounds == train(voc, tmp_path / "b").rounds


def test_labels_of_other_pictures_with_the_same_names_are_refused(voc, tmp_path):
    other = fabricate.voc(tmp_path / "other", 3)
    fabricate.save(other / "JPEGImages/im1.png", fabricate.scene(99)[0])
    with pytest.raises(BoxsegError, match=r"no mask for .*im1"):
        train(other, tmp_path / "run", {"data.holdout": 0}, labels=boxseg.label(voc, tmp_path / "l", method="box"))


def test_nan_stops_the_run_and_spares_the_checkpoint(voc, tmp_path, monkeypatch):
    original = SemanticModule.training_step
    monkeypatch.setattr(
        SemanticModule, "training_step", lambda m, b, _: original(m, b) * (torch.nan if m.global_step == 2 else 1)
    )
    with pytest.raises(BoxsegError, match="NaN"):
        train(voc, tmp_path)
    kept = torch.load(tmp_path / "round-1/checkpoints/last.ckpt")
    assert kept["global_step"] == 2
    assert all(tensor.isfinite().all() for tensor in kept["state_dict"].values())


def test_a_batch_of_ignore_has_no_loss(voc, tmp_path):
    labels = boxseg.label(voc, tmp_path / "labels", method="box").path
    for path in labels.glob("semantic/*.png"):
        fabricate.save(path, torch.full((64, 96), 255, dtype=torch.uint8).numpy())
    run = train(voc, tmp_path / "run", {"data.batch_size": 1}, labels=labels)
    assert set(RunFolder(run.path).curves()["loss"].values()) == {0}


def test_fine_tuning_matches_classes_by_name(trained, tmp_path):
    data = fabricate.coco(tmp_path / "data", names=("Square", "new"))
    tuned = train(data, tmp_path / "run", {"optimiser.lr": 1e-9, "optimiser.encoder_lr": 1e-9}, init=trained)
    torch.testing.assert_close(weights(tuned)["body.head.0.weight"][:2], weights(trained)["body.head.0.weight"][[0, 2]])


def choose(*sources, unannotated=None, val_data=None, **settings):
    training, validation = choose_images(
        Selection(sources, val_data=val_data, unannotated=unannotated), DataSettings(**settings), seed=0
    )
    return [[sample.name for sample in dataset.samples] for dataset in (*training, validation) if dataset]


def test_voc_and_sbd_join_as_the_literature_joins_them(tmp_path):
    voc, sbd = fabricate.voc(tmp_path / "voc", 2, 2, ("cat", "dog")), fabricate.sbd(tmp_path / "sbd", 5, first=1)
    assert choose(voc, sbd) == [["im0", "im1"], ["im4", "im5"], ["im2", "im3"]]


def test_data_with_no_split_gets_a_holdout_and_shared_images_do_not_train(tmp_path):
    data = fabricate.table(tmp_path / "a", 10)
    training, validation = choose(data)
    assert (len(training), len(validation), len({*training, *validation})) == (9, 1, 10)
    assert choose(data, val_data=fabricate.coco(tmp_path / "b", 8))[0] == ["im8", "im9"]


def test_half_annotated_data_is_asked_about(tmp_path):
    data = fabricate.yolo(tmp_path)
    (tmp_path / "labels/train/im0.txt").unlink()
    with pytest.raises(BoxsegError, match="--unannotated"):
        choose(data)
    assert [len(choose(data, unannotated=meaning, holdout=0)[0]) for meaning in ("negatives", "skip")] == [4, 3]


def test_coco_can_be_cut_down_to_vocs_classes(tmp_path):
    settings = DataSettings(classes=("cat", "sofa"), holdout=0)
    (dataset,), _ = choose_images(Selection([fabricate.coco(tmp_path, names=("couch", "zebra"))]), settings, seed=0)
    assert [[box.label for box in sample.boxes] for sample in dataset.samples] == [[2]] * 4


def wandb_records(folder):
    from wandb.proto.wandb_internal_pb2 import Record

    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        data, at, pending = path.read_bytes(), 7, b""  # LevelDB's log format, after a header of 7 bytes
        while (at := at if -at % 32768 >= 7 else at + -at % 32768) + 7 <= len(data):
            length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
            pending, at = pending + data[at + 7 : at + 7 + length], at + 7 + length
            if kind in (1, 4):
                yield Record.FromString(pending)
                pending = b""


def test_wandb_gets_one_run_across_rounds_and_resumes(voc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    for rounds in (1, 2):
        train(voc, "run", {"wandb.overlays": 1, "wandb.artifact": True}, wandb="tests", rounds=rounds)
    records = list(wandb_records(tmp_path / "run"))
    rows = [
        {"/".join([i.key] if i.key else i.nested_key): json.loads(i.value_json) for i in r.history.item}
        for r in records
    ]
    assert len({r.run.run_id for r in records if r.HasField("run")}) == 1
    assert [row["trainer/global_step"] for row in rows if "iou/disc" in row] == [1, 3, 5, 7]
    assert any("optimiser" in str(r.config) for r in records)
    assert any(r.artifact.type == "model" for r in records)
    assert any(tmp_path.glob("run/wandb/*/files/media/images/mask/*"))
    assert {path.name for path in tmp_path.iterdir()} <= {"run", "home"}


def test_nothing_goes_to_wandb_unasked(trained):
    assert not any(trained.path.rglob("*wandb*"))


def test_a_trained_boundary_network_labels_and_is_scored(voc, tmp_path):
    bsds, settings = (
        fabricate.bsds(tmp_path / "bsds"),
        {"model.pretrained": False, "data.crop_size": 64, "trainer.max_steps": 60},
    )
    run = boxseg.train(bsds, tmp_path / "run", config="boundary-bsds", settings=settings)
    assert boxseg.evaluate(run, bsds).ods > 0.3  # within one pixel, on images this small
    own, shipped = (
        boxseg.label(voc, tmp_path / str(k), boundaries=source).path for k, source in enumerate([run.path, None])
    )
    assert LabelFolder(own).manifest["weights"] != LabelFolder(shipped).manifest["weights"]


def test_sams_labels_get_a_second_opinion(voc, tiny_sam, tmp_path):
    """This SAM is random, so all that the model learns of the objects' extent comes from GrabCut+."""
    labels = boxseg.label(voc, tmp_path / "sam", method="sam", model=tiny_sam, split="train")
    scores = [
        boxseg.train(
            voc, tmp_path / str(share), config="demo", labels=labels, rounds=2,
            settings=TINY | {"trainer.max_steps": 30, "clean_up.second_opinion": share, "clean_up.crf": False},
        ).rounds[1]["val/miou"]
        for share in (0, 0.5)
    ]  # fmt: skip
    assert scores[1] > scores[0] + 0.03
