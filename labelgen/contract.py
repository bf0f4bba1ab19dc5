"""The test that every generator must pass, boxseg's own and yours."""

from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np

from boxseg.io.threads import map_threads
from boxseg.labelgen.registry import Method, describe_generator
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene

_SHAPE = (64, 96)
_DISCS = ((24, 30, 14, (220, 50, 40)), (70, 34, 18, (40, 60, 220)))  # x, y, radius and colour
_AWKWARD = ((10, 10, 12, 12), (0, 0, 96, 64), (95.6, 3, 96, 60), (0, 63, 96, 64))


def _scene(name: str, image: np.ndarray, boxes: Any) -> Scene:
    boxes = np.array(boxes, np.float64).reshape(-1, 4)
    return Scene(image.copy(), boxes, name, classes=["object"] * len(boxes), scores=[1.0] * len(boxes))


def _discs(seed: int) -> Scene:
    """Two discs on a noisy ground, with their boxes."""
    image, (rows, columns) = np.random.default_rng(seed).normal((90, 140, 90), 6, (*_SHAPE, 3)), np.indices(_SHAPE)
    for x, y, radius, colour in _DISCS:
        image[np.hypot(columns - x, rows - y) < radius] = colour
    boxes = [(x - radius, y - radius, x + radius, y + radius) for x, y, radius, _ in _DISCS]
    return _scene("two discs", image.astype(np.uint8), boxes)


def _awkward_scenes() -> list[Scene]:
    image = _discs(0).image
    return [
        _scene("an image with tiny, thin and whole-image boxes", image, _AWKWARD),
        _scene("an image of one colour", np.full_like(image, 255), [(8, 8, 40, 40)]),
        _scene("an image with no box", image, []),
        _scene("an image of one pixel", image[:1, :1], [(0, 0, 1, 1)]),
    ]


def _are_same(first: Sequence[BoxMask], second: Sequence[BoxMask]) -> bool:
    return all(
        np.array_equal(a.foreground, b.foreground) and np.array_equal(a.whole, b.whole) and a.quality == b.quality
        for a, b in zip(first, second, strict=True)
    )


def check_contract(method: Method, options: Mapping[str, Any], device: str | None) -> None:
    """Raise a `BoxsegError` that names the first rule that the generator breaks."""
    described = describe_generator(method, options)

    def require(holds: bool, rule: str) -> None:
        if not holds:
            raise BoxsegError(f"{described.name}: {rule}")

    try:
        shipped = cloudpickle.loads(cloudpickle.dumps(described))
    except Exception as error:  # pickling raises many kinds
        raise BoxsegError(
            f"{described.name}: cannot be sent to other ranks ({error}); make what cannot be pickled in setup()"
        ) from error
    generator, twin = described.set_up(device, seed=0), shipped.set_up(device, seed=0)
    require(
        (generator.settings(), generator.fingerprint()) == (twin.settings(), twin.fingerprint()),
        "its settings() or fingerprint() differ from one setup to the next, so no folder of it could be resumed",
    )

    scenes = _awkward_scenes()
    generator(scenes)  # which checks the form of each mask
    for used, fresh in zip(scenes, _awkward_scenes(), strict=True):
        is_unchanged = np.array_equal(used.image, fresh.image) and np.array_equal(used.boxes, fresh.boxes)
        require(is_unchanged, "it changes the image or the boxes that it is given; work on a copy")

    ((alone,),) = map_threads(generator, [[_discs(0)]])
    ((again,),) = map_threads(twin, [[_discs(0)]])
    require(_are_same(alone, again), "its masks differ from one job to the next; draw random numbers from setup's seed")
    for masks in map_threads(generator, [[_discs(seed), _discs(0)] for seed in (1, 2)]):
        require(_are_same(alone, masks[1]), "its masks depend on other images of the job, or on the calls before")
