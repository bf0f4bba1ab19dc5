"""The interface of a generator: this is where a box becomes a mask."""

import inspect
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from boxseg.io.threads import map_idle
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene
from boxseg.structures.signatures import signature
from boxseg.structures.windows import Window


class Generator:
    """A way to turn boxes into masks. Subclass it, and define `mask`, or `__call__` to work in batches.

    The constructor's arguments are the generator's settings: the command line takes them as `--method.NAME VALUE`,
    and a label folder records them. Keep the constructor cheap, and load weights in `setup`.

    A mask may depend on its own image and that image's boxes only. Calls come from several threads at once.
    `boxseg.check_generator` tests all this.

    Example:
        >>> class Bright(Generator):
        ...     def __init__(self, threshold: float = 0.5):
        ...         self.threshold = threshold
        ...
        ...     def mask(self, scene, window):
        ...         return scene.image[window.slices].mean(axis=2) > 255 * self.threshold
    """

    batch_size: int = 1
    """`__call__` gets whole images with about a multiple of this many boxes."""
    takes_clicks: bool = False
    """Whether it reads `Scene.clicks`."""
    holds_gil: bool = True
    """Whether `mask` mostly runs Python. If not, idle threads help with the boxes of one image."""
    forkable: bool = False
    """Whether it may run in forked processes, which is faster for Python code. That rules out torch and GPUs."""
    unrecorded: ClassVar[tuple[str, ...]] = ()
    """The arguments that a label folder leaves out: they change no mask, or `settings` or `fingerprint` covers them."""
    _constructor_arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note the constructor's arguments, so that no subclass has to."""
        self = super().__new__(cls)
        vars(self)["_constructor_arguments"] = _by_name(signature(cls), args, kwargs)  # a frozen dataclass allows this
        return self

    def setup(self, device: str | None, seed: int) -> None:
        """Load weights. It is called once in each process, on a shallow copy of the generator, before any mask.

        Args:
            device: As the user gave it. `boxseg.resolve_device(device)` is the torch device of this process.
            seed: The job's seed, for a generator that draws random numbers.
        """

    def mask(self, scene: Scene, window: Window) -> BoxMask | ArrayLike:
        """The mask of the object in one box.

        Args:
            scene: The image with all of its boxes.
            window: The box in whole pixels; `scene.image[window.slices]` is what lies in it.

        Returns:
            Booleans of the window's shape, or of the image's, which are then cut to the window. Or a `BoxMask`,
            which can also hold a `quality` and an unsure part.
        """
        raise NotImplementedError

    def __call__(self, scenes: Sequence[Scene]) -> Sequence[Sequence[BoxMask | ArrayLike]]:
        """For each scene, one mask for each of its boxes, in any of the forms that `mask` may return."""
        spread = map if self.holds_gil else map_idle
        return [list(spread(partial(self.mask, scene), scene.windows)) for scene in scenes]

    def hub_models(self) -> Sequence[str]:
        """The models on the Hugging Face hub that `setup` loads, for `boxseg download` to cache."""
        return ()

    def settings(self) -> dict[str, Any]:
        """What else decides the masks beside the arguments, such as constants or a version. Called after `setup`."""
        return {}

    def fingerprint(self) -> str | None:
        """Text that changes when the weights do. Called after `setup`."""
        return None

    def inputs(self, name: str) -> list[Path]:
        """Other files that the named image's masks depend on. When one changes, the image is done again."""
        return []


def _by_name(own: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call with the defaults filled in."""
    bound = own.bind_partial(*args, **kwargs)
    bound.apply_defaults()
    arguments: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        arguments |= value if own.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    return arguments
