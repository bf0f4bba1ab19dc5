"""What a data set of training examples and a LightningModule must agree on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import DataSettings, NetworkSettings
from boxseg.structures.records import ClassMap, class_key
from boxseg.structures.rendering import Rendering, recorded_rendering

IGNORE = 255
"""The index of a pixel that does not count. With more than 254 classes it is `ClassMap.ignore_index`."""
Transform = Callable[..., dict[str, Any]]
"""albumentations' interface: `transform(image=image, mask=mask)` gives a dictionary with the same two keys."""


class ClassNames(tuple[str, ...]):
    """The name of each class index, background first. It remembers the data set's own category ids."""

    class_map: ClassMap

    @classmethod
    def of(cls, class_map: ClassMap) -> Self:
        names = cls(class_map.titles)
        names.class_map = class_map
        return names


def as_class_map(classes: ClassMap | Sequence[str] | int) -> ClassMap:
    """Classes from their names, with or without a leading `background`, or from their number, background included."""
    if isinstance(classes, ClassMap):
        return classes
    if isinstance(classes, ClassNames):
        return classes.class_map
    names = [f"class {index}" for index in range(1, classes)] if isinstance(classes, int) else classes
    if isinstance(names, str) or not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise BoxsegError(f"classes must be a list of names, such as a DataModule's `classes`, not {classes!r}")
    if names and class_key(names[0]).strip("_") == "background":
        names = names[1:]
    if not names:
        raise BoxsegError(f"classes must have a class besides the background, unlike {classes!r}")
    return ClassMap.numbered(tuple(map(str, names)))  # a checkpoint with numpy's strings could not be loaded


@dataclass(frozen=True, kw_only=True)
class ExampleSettings:
    """How images and their labels become examples. A module reads these from the data that it trains on."""

    classes: ClassMap
    """The model's classes, to which those of every data set and label folder are matched by name."""
    model: NetworkSettings = field(default_factory=NetworkSettings)
    data: DataSettings = field(default_factory=DataSettings)
    transform: Transform | None = None
    """The user's own augmentation."""
    occlusion: bool = False
    """As the recipe's `clean_up.occlusion`."""
    rendering: Rendering = field(default_factory=Rendering)
    """How the images are shown."""
    compact: bool = False
    """Give bytes, which our modules convert on the device, and not normalised floats and int64."""

    def record(self) -> dict[str, Any]:
        """What a module reads of these settings, as plain values."""
        return {
            "classes": [self.classes.names, self.classes.ids],
            "model": {key: getattr(self.model, key) for key in ("architecture", "image_size", "square")},
            "rendering": self.rendering.record(),
        }

    @classmethod
    def recorded(cls, record: dict[str, Any]) -> Self:
        """The reverse of `record`."""
        classes = ClassMap(*map(tuple, record["classes"]))
        return cls(classes=classes, model=NetworkSettings(**record["model"]), rendering=recorded_rendering(record))
