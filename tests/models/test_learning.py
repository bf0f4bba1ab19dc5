"""The default recipes' architectures learn. Their encoders are small and random, so that nothing is downloaded."""

import pytest

import boxseg


@pytest.mark.parametrize(
    ("recipe", "settings", "least"),
    [
        ("default", {"model.image_size": 112}, 0.7),
        ("quick", {"model.frozen": [], "model.width": 16, "data.crop_size": 64, "optimiser.lr": 0.01}, 0.7),
        ("box-net", {"model.image_size": 56}, 0.8),
    ],
)
def test_a_recipes_network_learns(recipe, settings, least, voc, small_encoder, tmp_path):
    architecture = {"default": "dinov2", "quick": "deeplabv3+", "box-net": "box-net"}[recipe]
    settings = settings | {"model": small_encoder(architecture), "validation_labels": "ellipse", "data.batch_size": 4}

    def score(name, **more):
        options = {"config": recipe, "labels": "ground-truth", "rounds": 1, "settings": settings | more}
        return boxseg.train(voc, tmp_path / name, **options).rounds[0]["val/miou"]

    untrained = score("untrained", trainer={"max_steps": 1}, optimiser={"lr": 1e-9, "encoder_lr": 0})
    assert score("trained", trainer={"max_steps": 60}) > max(least, untrained + 0.1)
