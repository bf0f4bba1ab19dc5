import math

import pytest

import boxseg
import fabricate
from boxseg.core.run_folder import RunFolder
from boxseg.workflows.recipes import load_recipe, recipe_names


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_takes_a_step_in_each_round(name, small_encoder, tmp_path):
    recipe = load_recipe(name, {})
    settings = {
        "model": small_encoder(recipe.model.architecture) | {"width": 16, "frozen": [], "image_size": 56},
        "data": {"batch_size": 2, "crop_size": recipe.data.crop_size and 32},
        "trainer.max_steps": 1,
    }
    data = (
        fabricate.bsds(tmp_path / "d")
        if name == "boundary-bsds"
        else fabricate.voc(tmp_path / "d", 2, 1, ("cat", "dog"))
    )
    run = boxseg.train(data, tmp_path / "run", config=name, rounds=min(recipe.rounds, 2), settings=settings)
    losses = RunFolder(run.path).curves()["loss"].values()
    assert len(losses) == min(recipe.rounds, 2)
    assert all(0 < loss < math.inf for loss in losses)
    assert load_recipe(str(run.path / "config.yaml"), {}).optimiser == recipe.optimiser


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"optimizer.lr": "1"}, r"did you mean optimiser\.lr"),
        ({"data.batch_size": "many"}, "batch_size"),
        ({"data.batch_size": "0"}, "above 0"),
        ({"trainer.logger": "false"}, "sets trainer.logger itself"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(boxseg.BoxsegError, match=cause):
        load_recipe("quick", settings)
