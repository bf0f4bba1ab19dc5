"""A generator as jobs use it: it has a name, its arguments are recorded, and what it returns is checked."""

import copy
import dataclasses
import enum
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from boxseg.io.supplied import as_array
from boxseg.labelgen.base import Generator
from boxseg.labelgen.quality import colours_for, with_quality
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, or_ellipse
from boxseg.structures.registry import class_path
from boxseg.structures.scene import Scene
from boxseg.structures.signatures import shortened
from boxseg.structures.windows import Mask, Window

_METHODS = ("setup", "mask", "hub_models", "settings", "fingerprint", "inputs")


@dataclass(frozen=True)
class CheckedGenerator:
    """Call it with scenes to get a `BoxMask` for each box, with a `quality`. `set_up` must come first."""

    name: str
    """What manifests call the method: boxseg's name for it, or its class path. That is never imported from there."""
    inner: Generator
    seed: int = 0

    def __post_init__(self) -> None:
        kind = type(self.inner)
        if not isinstance(self.inner, Generator):
            raise BoxsegError(
                f"a method must be a name, a class path or a subclass of boxseg.Generator, not {shortened(self.inner)}"
            )
        if kind.mask is Generator.mask and kind.__call__ is Generator.__call__:
            raise BoxsegError(f"{self.name}: must define mask(scene, window) or __call__(scenes)")
        if not isinstance(self.inner.batch_size, int) or self.inner.batch_size < 1:
            raise BoxsegError(f"{self.name}: its batch_size must be a whole number from 1")
        if hidden := [name for name in _METHODS if not callable(getattr(self.inner, name))]:
            raise BoxsegError(f"{self.name}: its attribute {hidden[0]} hides a method of boxseg.Generator; rename it")

    def set_up(self, device: str | None, seed: int) -> Self:
        """A copy whose weights are loaded. The user's own object stays as it is, so it can still go to other ranks."""
        inner = copy.copy(self.inner)
        inner.setup(device, seed)
        return replace(self, inner=inner, seed=seed)

    @property
    def batch(self) -> int:
        return self.inner.batch_size

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments as JSON; those that JSON cannot hold and that are `unrecorded` are left out."""
        recorded = {}
        for name, given in self.inner._constructor_arguments.items():
            # An attribute of the same name comes first, since the user may have changed it since.
            for value in (getattr(self.inner, name, given), given):
                with suppress(TypeError):
                    recorded[name] = _as_json(value)
                    break
            if name not in recorded and name not in self.inner.unrecorded:
                raise BoxsegError(
                    f"{self.name}: its argument {name} is a {type(given).__name__}, which a manifest cannot record. "
                    f'Set unrecorded = ("{name}",) in the class, and cover it by fingerprint()'
                )
        return recorded

    def settings(self) -> dict[str, Any]:
        """What a manifest records, so that a folder never mixes masks that were made in different ways."""
        arguments = {name: value for name, value in self.arguments().items() if name not in self.inner.unrecorded}
        try:
            return arguments | dict(_as_json(self.inner.settings()))
        except (TypeError, ValueError) as error:
            raise BoxsegError(f"{self.name}: settings() must return a dict that JSON can hold: {error}") from error

    def fingerprint(self) -> str | None:
        if not isinstance(fingerprint := self.inner.fingerprint(), str | None):
            raise BoxsegError(f"{self.name}: fingerprint() must return text or None, not {shortened(fingerprint)}")
        return fingerprint

    def inputs(self, name: str) -> list[Path]:
        return [Path(path) for path in self.inner.inputs(name)]

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        if not self.inner.takes_clicks and any(scene.clicks for scene in scenes):
            raise BoxsegError(f"{self.name} takes no clicks; box-sam does")
        with_boxes = [scene for scene in scenes if len(scene.boxes)]
        returned = self.inner(with_boxes) if with_boxes else []
        answers = iter(_listed(returned, len(with_boxes), f"{self.name}: must return a list of masks for each scene"))
        return [self._checked(scene, next(answers)) if len(scene.boxes) else [] for scene in scenes]

    def _checked(self, scene: Scene, answers: Any) -> list[BoxMask]:
        answers = _listed(answers, len(scene.boxes), f"{self.name}: must return one mask for each box of {scene.name}")
        masks, colours = [], None
        for index, (answer, window) in enumerate(zip(answers, scene.windows, strict=True)):
            try:
                mask = _as_box_mask(answer, window, scene.shape)
            except ValueError as error:
                raise BoxsegError(f"{self.name}: its mask for box {index + 1} of {scene.name} {error}") from error
            is_clicked = bool(scene.clicks) and len(scene.clicks[index]) > 0
            if not is_clicked and not mask.whole.any():
                mask = or_ellipse(BoxMask(window, np.zeros(window.shape, bool)))
            if mask.quality is None:
                colours = colours_for(scene.image, len(answers)) if colours is None else colours
                mask = with_quality(mask, colours)
            masks.append(mask)
        return masks


def _listed(items: Any, count: int, rule: str) -> list[Any]:
    if not isinstance(items, Iterable):
        raise BoxsegError(f"{rule}, but it returned {shortened(items)}")
    if len(listed := list(items)) != count:
        raise BoxsegError(f"{rule}, which makes {count}, but it returned {len(listed)}")
    return listed


def _booleans(values: Any, *shapes: tuple[int, int]) -> Mask:
    """Raises `ValueError` with the end of a sentence about the mask."""
    if values is None:
        raise ValueError("is None; return an array that is all False where nothing is found")
    array = as_array(values)
    if array.shape not in shapes:
        raise ValueError(f"has the shape {array.shape}, but must have {' or '.join(map(str, shapes))}")
    if array.dtype != bool and (array.dtype.kind not in "iu" or not np.isin(array, (0, 1, 255)).all()):
        raise ValueError(f"has {array.dtype} values, but must have booleans; compare it with a threshold")
    return array.astype(bool, copy=False)


def _as_box_mask(answer: Any, box: Window, shape: tuple[int, int]) -> BoxMask:
    """Raises `ValueError` with the end of a sentence about the mask."""
    if not isinstance(answer, BoxMask):
        foreground = _booleans(answer, box.shape, shape)
        return BoxMask(box, (foreground if foreground.shape == box.shape else foreground[box.slices]).copy())
    window, image = answer.window, Window(0, 0, shape[1], shape[0])
    if not isinstance(window, Window) or not (window.holds(box) and image.holds(window)):
        raise ValueError(f"has the window {window}, which must hold the box, {box}, and lie within the image")
    foreground = _booleans(answer.foreground, window.shape)
    unsure, guess = (None if part is None else _booleans(part, window.shape) for part in (answer.unsure, answer.guess))
    if unsure is not None and (unsure & foreground).any():
        raise ValueError("has pixels that are both foreground and unsure")
    if guess is not None and (foreground > guess).any():
        raise ValueError("has a guess at the whole object that lacks some of its foreground")
    quality = None if answer.quality is None else as_array(answer.quality).tolist()
    if quality is not None and not (isinstance(quality, int | float) and 0 <= quality <= 1):
        raise ValueError(f"has the quality {shortened(quality)}, which must be a number from 0 to 1")
    return BoxMask(Window(*map(int, window)), foreground, unsure, quality, guess)


def _as_json(value: Any) -> Any:
    """Raises `TypeError` for a value that has no form in JSON which would tell it from others."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, np.ndarray | np.generic):
        return _as_json(value.tolist())
    if isinstance(value, str | int | float | None):
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_json(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_as_json, value), key=str)
    if isinstance(value, Generator):
        return {class_path(value): CheckedGenerator(class_path(value), value).arguments()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _as_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    raise TypeError(f"it has a {type(value).__name__}")
