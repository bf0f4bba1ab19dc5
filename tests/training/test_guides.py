"""The code and the recipes on the training pages."""

import re
from pathlib import Path

import pytest

import boxseg
import fabricate
from boxseg.engine.recipes import load_recipe

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fabricate.voc(tmp_path / "DATA", 4, 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_lightning_pages_code_runs():
    scope = {}
    for block in blocks("lightning.md", "python"):
        exec(block, scope)
    assert scope["class_map"].shape == scope["masks"].shape[1:] == (400, 600)
    assert scope["logits"].shape == (1, 3, 128, 128)
    assert {"test/box_miou", "test/miou", "test_iou/disc"} <= scope["scores"][0].keys()


def test_the_training_pages_code_and_recipes_run():
    (code,) = blocks("training.md", "python")
    exec(code, {})
    assert Path("run/model.safetensors").is_file()
    changed, own = (fabricate.write(Path(f"{n}.yaml"), text) for n, text in enumerate(blocks("training.md", "yaml")))
    assert load_recipe(str(changed), {}).trainer == {"max_steps": 2000, "accumulate_grad_batches": 2}
    small = {
        "network.init_args": {"encoder_name": "tu-test_resnet", "encoder_weights": None},
        "data.batch_size": 2,
        "trainer.max_steps": 2,
        "validation_labels": "box",
    }
    run = boxseg.train("DATA", "own", config=own, labels="box", settings=small)
    assert set(run.rounds[0]) == {"val/box_miou", "val/miou"}
    assert Path("logs/lightning_logs/version_0/metrics.csv").is_file()
