"""The interface of a generator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from boxseg.io.files import PathLike
from boxseg.io.threads import map_idle
from boxseg.labelgen.quality import with_quality
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Boxes, Clicks, Pixels
from boxseg.structures.windows import Window


@dataclass(frozen=True)
class Options:
    """What users choose on the command line. Each generator takes what concerns it."""

    device: str | None = None
    seed: int = 0
    plain: bool = False
    """Use the paper's method without boxseg's added terms."""
    boundaries: PathLike | None = None
    """Weights of a boundary network, or a folder of boundary maps."""
    model: PathLike | None = None
    """For `sam`: a name on the hub, or a folder. For `box-sam`, `box-sam-fast` and `box-net`: a run."""
    proposals: PathLike | None = None
    """For `mcg`: a folder of precomputed `.mat` files."""
    leaves: str = "watershed"
    """For `mcg`: the smallest regions of the hierarchy."""


@dataclass
class Scene:
    """One image with its boxes."""

    image: Pixels
    boxes: Boxes
    name: str = "image"
    shared: dict[str, Any] = field(default_factory=dict)
    """What one generator has computed and another can use."""
    clicks: Sequence[Clicks] = ()
    """Those of each box, or none at all."""

    @property
    def windows(self) -> list[Window]:
        return [Window.of(box, self.image.shape) for box in self.boxes]


class Generator(ABC):
    """Turns boxes into masks. A mask depends on its own image and that image's boxes only.

    Calls come from several threads.
    """

    batch: int = 1
    """The number of boxes that it prefers to get a multiple of."""
    forkable: bool = False
    """Whether calls may come from forked processes too."""
    takes_clicks: bool = False
    """Whether it reads `Scene.clicks`."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        """One mask for each box of each scene."""

    def settings(self) -> dict[str, Any]:
        """What the manifest records."""
        return {}

    def weights(self) -> str | None:
        """A fingerprint of the weights in use."""
        return None

    def inputs(self, name: str) -> list[Path]:
        """The files, other than the image itself, that the named image's masks depend on."""
        return []


class BoxwiseGenerator(Generator):
    """A generator that takes one box at a time."""

    holds_lock: bool = True
    """Whether `mask` mostly runs Python, so that other threads could not help with an image's boxes."""

    @abstractmethod
    def mask(self, scene: Scene, window: Window) -> BoxMask:
        """Its `quality` is filled in afterwards."""

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        spread = map if self.holds_lock else map_idle
        return [list(spread(partial(self._rated, scene), scene.windows)) for scene in scenes]

    def _rated(self, scene: Scene, window: Window) -> BoxMask:
        return with_quality(self.mask(scene, window), scene.image)
