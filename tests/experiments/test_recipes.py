import math
from dataclasses import astuple, replace

import pytest
from torch import nn

import boxseg
import fabricate
from boxseg.engine.recipes import load_recipe, recipe_names
from boxseg.models.networks.segmenter import Segmenter
from boxseg.store.run_folder import RunFolder


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_takes_a_step_in_each_round(name, small_encoder, tmp_path):
    recipe = load_recipe(name, {})
    settings = {
        "model": small_encoder(recipe.model.architecture) | {"width": 16, "frozen": [], "image_size": 56},
        "data": {"batch_size": 2, "crop_size": recipe.data.crop_size and 32},
        "trainer.max_steps": 1,
    }
    if recipe.task == "prompted":
        settings["model"] = {"image_size": 64}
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
        ({"trainer.max_time": "00:00:01:00"}, "sets trainer.max_time itself"),
        ({"model.class_path": "a.B"}, r"did you mean network\.class_path"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(boxseg.BoxsegError, match=cause):
        load_recipe("quick", settings)


def test_the_papers_settings():
    vgg, resnet, box = (load_recipe(f"paper-{name}", {}) for name in ("mg+", "resnet-mg+", "deeplab-box"))
    assert (astuple(vgg.crf)[:6], astuple(resnet.crf)[:6]) == ((4, 121, 5, 3, 3, 10), (4, 67, 3, 3, 1, 10))
    assert (box.rounds, box.predict.crf, box.labels) == (1, False, "grabcut+")
    papers = [load_recipe(name, {}) for name in recipe_names() if name.startswith("paper-")]
    assert {recipe.validation_labels for recipe in papers} == {"grabcut+"}
    layers = Segmenter(replace(vgg.model, pretrained=False), 21).body.encoder
    pools = [(each.kernel_size, each.stride) for each in layers if isinstance(each, nn.MaxPool2d)]
    last = [
        (each.out_channels, each.kernel_size[0], each.dilation[0]) for each in layers if isinstance(each, nn.Conv2d)
    ]
    assert pools == [(3, 2)] * 3 + [(3, 1)] * 2
    assert last[-6:] == [(512, 3, 1), *[(512, 3, 2)] * 3, (1024, 3, 12), (1024, 1, 1)]
