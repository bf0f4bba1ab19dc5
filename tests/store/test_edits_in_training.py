"""Edits reach every round of every training task."""

import numpy as np
import pytest
import pytorch_lightning as pl

import boxseg
import fabricate
from boxseg import LabelFolder
from fabricate import TINY, rectangle

DRAWN, MISSED = rectangle(20, 25, 28, 35), rectangle(0, 0, 12, 6)


@pytest.fixture
def edited(tmp_path):
    """The data, and its labels with an edit of each kind. No network would draw such masks."""
    data = fabricate.table(tmp_path / "data")
    folder = LabelFolder(boxseg.label(data, tmp_path / "labels", method="box"))
    with folder.editing():
        folder.replace(1, DRAWN)
        folder.accept(2)
        folder.reject(3)
        folder.delete(4)
        folder.add("im2", MISSED, "square")
        folder.set_class(7, "disc" if folder.objects("im3")[0].class_name == "square" else "square")
    return data, folder


class Batches(pl.Callback):
    """Each round's training batches."""

    def __init__(self):
        self.rounds = []

    def __deepcopy__(self, memo):
        return self

    def on_train_start(self, trainer, module):
        self.rounds.append([])

    def on_train_batch_start(self, trainer, module, batch, index):
        self.rounds[-1].append(batch)


@pytest.mark.parametrize("task", ["semantic", "instance"])
def test_later_rounds_keep_every_edit(edited, tmp_path, task):
    data, folder = edited
    settings = TINY | {"task": task, "data.holdout": 0}
    boxseg.train(data, tmp_path / "run", config="demo", labels=folder, rounds=3, settings=settings)
    for number in (2, 3):
        later = LabelFolder(tmp_path / f"run/round-{number}/labels")
        assert [(each.id, each.class_name) for each in later.objects()] == [
            (each.id, each.class_name) for each in folder.objects() if each.state != "rejected"
        ]
        assert all((later.mask(id) == folder.mask(id)).all() for id in (1, 2, 9))
        assert all((later.class_map(name) == folder.class_map(name)).all() for name in ("im0", "im1"))
        assert set(later.class_map("im2")[MISSED]) == {2}


def test_the_network_is_given_the_edited_class_maps_in_each_round(edited, tmp_path):
    data, folder = edited
    plain = {"data.holdout": 0, "data.flip": False, "model.image_size": 96, "data.batch_size": 4}
    settings = TINY | plain | {"trainer.callbacks": [seen := Batches()]}
    boxseg.train(data, tmp_path / "run", config="demo", labels=folder, rounds=2, settings=settings)
    assert len(seen.rounds) == 2
    rows = ((np.arange(64) + 0.5) * 1.5).astype(int)  # the images are stretched from 64 rows to 96
    for batches in seen.rounds:
        targets = [target.numpy()[rows] for target in batches[0][1]]
        assert all(any(np.array_equal(each, folder.class_map(name)) for each in targets) for name in ("im0", "im1"))


def test_a_run_refuses_labels_that_were_edited_after_it_began(edited, tmp_path):
    data, folder = edited
    boxseg.train(data, tmp_path / "run", config="demo", labels=folder, settings=TINY)
    folder.reject(8)
    with pytest.raises(boxseg.BoxsegError, match="was begun with other"):
        boxseg.train(data, tmp_path / "run", config="demo", labels=folder, rounds=2, settings=TINY)


def test_corrections_of_validation_images_reach_validation(voc, tmp_path):
    folder = LabelFolder(boxseg.label(voc, tmp_path / "labels", method="ground-truth"))
    folder.accept(folder.objects("im9")[0].id)
    settings = TINY | {"validation_labels": "box", "trainer.max_steps": 20}
    (metrics,) = boxseg.train(voc, tmp_path / "run", config="demo", labels=folder, settings=settings).rounds
    assert metrics["val/box_miou"] == metrics["val/miou"]  # filled boxes would score otherwise
