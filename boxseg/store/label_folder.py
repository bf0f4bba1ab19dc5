"""`LabelFolder`: reading and editing the masks that `label`, `predict` and `panoptic` write."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from boxseg.io.files import PathLike, file_digest
from boxseg.io.images import read_header
from boxseg.io.mask_files import read_class_image
from boxseg.io.processes import map_cores
from boxseg.store.database import Database, transaction
from boxseg.store.edits import Editor
from boxseg.store.layout import INSTANCES, Kind, read_manifest, semantic_path
from boxseg.store.opening import open_for_reading, open_for_writing
from boxseg.store.records import Action, ObjectRecord
from boxseg.store.replay import ImageState
from boxseg.structures.catalogue import Catalogue
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.records import ClassMap, Corners, Id, MaskState, Sample, fit_box
from boxseg.structures.rendering import recorded_rendering
from boxseg.structures.windows import Mask


@dataclass(frozen=True)
class LabelledObject:
    """One object of a label folder, without its pixels."""

    id: Id
    """Its annotation id in `instances.json`."""
    image: str
    """The image's name: its path below the image root, without its extension."""
    class_name: str
    box: Corners
    quality: float | None
    """The estimated IoU; 1 for a mask that a person drew."""
    state: MaskState
    """`generated`, `accepted`, `corrected` or `rejected`."""
    outdated: bool
    """Whether its box or its image has changed since a person edited it."""


@dataclass(frozen=True)
class LoggedEdit:
    """One entry of a label folder's log."""

    time: str
    """In UTC, as ISO 8601."""
    action: Action
    image: str
    id: Id | None
    """The object's; None for pixels that were painted in a class map, and for `undo`."""


class LabelFolder:
    """The masks in a label folder, with the edits that people have made to them.

    Each edit is on disk when its call returns, and so are `semantic/` and `instances.json` as it leaves them.
    It then reaches `convert`, `evaluate` and `train`, and no job undoes it.

    Args:
        path: The folder, or what `boxseg.label`, `predict` or `panoptic` returned.
        images: Where the images are now, if they have moved.

    Example:
        >>> folder = boxseg.LabelFolder("labels")
        >>> worst = min(folder.objects(), key=lambda each: each.quality)
        >>> mask = folder.mask(worst.id)  # (H, W) booleans
        >>> mask[:40] = False
        >>> folder.replace(worst.id, mask)
    """

    def __init__(self, path: PathLike, images: PathLike | None = None) -> None:
        try:
            self.path, self._images = Path(path), Path(images) if images else None
        except TypeError as error:
            raise BoxsegError(f"a label folder and its images are given by their paths: {error}") from error
        self._editing = 0
        manifest = read_manifest(self.path)
        if not manifest.get("complete"):
            raise BoxsegError(f"{self.path}: is incomplete; run the command that writes it again to finish it")
        try:
            self._views = open_for_reading(self.path, manifest)
            self.image_root = self._images or Path(manifest["image_root"])
            self.rendering = recorded_rendering(manifest)
        except (AttributeError, KeyError, TypeError) as error:
            raise BoxsegError(f"{self.path}: its manifest.json is damaged: {error!r}") from error

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"LabelFolder({str(self.path)!r})"

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Path | None]]:
        return type(self), (self.path, self._images)

    @property
    def manifest(self) -> dict[str, Any]:
        return self._views.manifest

    @property
    def classes(self) -> ClassMap:
        return self._views.classes

    @property
    def kind(self) -> Kind:
        """`objects`, `class maps` (a semantic model's) or `partitions`."""
        return self._views.kind

    # Reading

    def objects(self, image: PathLike | None = None) -> list[LabelledObject]:
        """The objects of one image, given by its name or file, or of all images. Crowds are left out."""
        with transaction(self._views.database) as database:
            records = database.images() if image is None else [database.image(self._image_key(database, image))]
            return [
                LabelledObject(
                    id=record.id,
                    image=state.image.name,
                    class_name=record.class_name,
                    box=record.corners,
                    quality=record.mask.quality,
                    state=record.state,
                    outdated=state.is_outdated(record),
                )
                for state in (ImageState(each, self.classes) for each in records)
                for record in state.objects
                if record.id is not None and not record.crowd and not state.is_unused(record)
            ]

    def mask(self, id: Id) -> Mask:
        """(H, W) booleans: the sure foreground of the object with this annotation id."""
        with transaction(self._views.database) as database:
            state, record = self._object(database, id)
        return state.mask(record).full(state.shape)

    def class_map(self, image: PathLike) -> ClassImage:
        """(H, W) class indices of an image, given by its name or file: 0 is background, and 255 is ignore."""
        with transaction(self._views.database) as database:
            return ImageState(database.image(self._image_key(database, image)), self.classes).class_map()

    def history(self) -> list[LoggedEdit]:
        """Every edit that was ever made, oldest first."""
        with transaction(self._views.database) as database:
            edits = database.edits()
            images = {key: database.image(key, with_edits=False) for key in {key for key, _ in edits}}
        ids = {record.key: record.id for image in images.values() for record in image.objects}
        return [
            LoggedEdit(
                edit.time, edit.action, images[key].name, None if edit.action == "undo" else ids.get(edit.target)
            )
            for key, edit in edits
        ]

    # Editing

    def accept(self, id: Id) -> None:
        """Sign a mask off as it is. No job, and no round of training, changes it from then on."""
        with self._edit(id) as (editor, record):
            editor.accept(record)

    def reject(self, id: Id) -> None:
        """Say that the object is there, but its mask is wrong. Its box is then ignore, and a crowd in COCO."""
        with self._edit(id) as (editor, record):
            editor.reject(record)

    def delete(self, id: Id) -> None:
        """Say that there is no such object. Its pixels are then background."""
        with self._edit(id) as (editor, record):
            editor.delete(record)

    def set_class(self, id: Id, name: str) -> None:
        """Give an object another of the folder's classes."""
        with self._edit(id) as (editor, record):
            editor.set_class(record, self._class_name(name))

    def replace(self, id: Id, mask: ArrayLike, box: ArrayLike | None = None) -> None:
        """Give an object another (H, W) boolean mask, and perhaps another `x0, y0, x1, y1` box.

        The box grows where the mask leaves it.
        """
        with self._edit(id) as (editor, record):
            shape = editor.image.shape
            editor.replace(record, _given_mask(mask, shape), _given_box(box, shape))

    def add(self, image: PathLike, mask: ArrayLike, class_name: str, box: ArrayLike | None = None) -> Id:
        """Add a missed object to an image, given by its name or file, and return its new id.

        `mask` is (H, W) booleans. Without a `box`, the mask's extent is its box.
        """
        if self.kind == "class maps":
            raise BoxsegError(f"{self.path}: has a semantic model's class maps and no objects; paint in semantic/")
        with self._writing() as database:
            record = database.image(self._image_key(database, image))
            shape, name = record.shape, self._class_name(class_name)
            id = Editor(database, record).add(name, _given_mask(mask, shape), _given_box(box, shape)).id
        assert id is not None
        return id

    def undo(self, id: Id | None = None) -> None:
        """Take back the latest edit that still stands: of the whole folder, or of the object with this id."""
        with self._writing() as database:
            edits = database.latest_step(target=None if id is None else self._keys(database, id)[1])
            if not edits:
                raise BoxsegError(f"{self.path}: has no edit to undo" + ("" if id is None else f" for object {id}"))
            for key, edit in edits:
                database.log(database.image(key, with_edits=False), "undo", edit.number, {})

    @contextmanager
    def editing(self) -> Iterator[Self]:
        """Make many edits quickly: each is on disk at once, but the documented files are written at the end."""
        if not self._editing:
            if self._views.read_only or read_manifest(self.path) != self.manifest:
                self._views = open_for_writing(self.path)
            self._views.synchronise()
        self._editing += 1
        try:
            yield self
        finally:
            self._editing -= 1
            if not self._editing:
                self._views = open_for_writing(self.path)
                self._views.synchronise()
                self._forget_snapshot()

    @contextmanager
    def _writing(self) -> Iterator[Database]:
        with self.editing(), transaction(self._views.database, write=True) as database:
            yield database
            self._forget_snapshot()

    @contextmanager
    def _edit(self, id: Id) -> Iterator[tuple[Editor, ObjectRecord]]:
        with self._writing() as database:
            state, record = self._object(database, id)
            yield Editor(database, state.image), record

    def _keys(self, database: Database, id: Id) -> tuple[int, int]:
        if isinstance(id, bool) or not isinstance(id, Integral | str):
            raise BoxsegError(f"an object is given by its annotation id, a whole number or text, not by {id!r}")
        if not (keys := database.find_object(id if isinstance(id, str) else int(id))):
            raise BoxsegError(f"{self.path}: has no object with the id {id!r}; `objects()` lists them")
        return keys

    def _object(self, database: Database, id: Id) -> tuple[ImageState, ObjectRecord]:
        image, key = self._keys(database, id)
        state = ImageState(database.image(image), self.classes)
        record = next((record for record in state.objects if record.key == key), None)
        if not record or database.image_key(state.image.name) is None:
            raise BoxsegError(f"{self.path}: the object {id!r} was deleted, or its box is gone from the data set")
        return state, record

    def _image_key(self, database: Database, image: PathLike) -> int:
        key = database.image_key(image) if isinstance(image, str) else None
        if key is None:
            sample = Catalogue(self.samples.values(), self.path).one(image)
            key = database.image_key(sample.name)
        assert key is not None
        return key

    def _class_name(self, name: str) -> str:
        if not isinstance(name, str) or (index := self.classes.index(name)) < 0:
            raise BoxsegError(f"{self.path}: has no class {name!r}; its classes are {self.classes.in_words}")
        return self.classes.titles[index]

    # For boxseg's own readers, which go through all images and see the folder as it was when they began

    def _forget_snapshot(self) -> None:
        for name in ("samples", "_by_stem", "edited_images"):
            self.__dict__.pop(name, None)

    @cached_property
    def samples(self) -> dict[str, Sample]:
        """Each image by its name, with its edited objects as boxes. `read_mask` decodes their masks."""
        return {state.image.name: state.sample(self.image_root, self.rendering) for state in self.states()}

    @cached_property
    def edited_images(self) -> set[str]:
        with transaction(self._views.database) as database:
            edited = database.latest_edits()
            return {name for name, key in database.image_keys().items() if key in edited}

    def states(self) -> Iterator[ImageState]:
        with transaction(self._views.database) as database:
            yield from (ImageState(image, self.classes) for image in database.images())

    def state(self, sample: Sample, with_edits: bool = True) -> ImageState:
        """All that the folder has for one of its `samples`."""
        with transaction(self._views.database) as database:
            return ImageState(database.image(self._image_key(database, sample.name), with_edits), self.classes)

    def semantic(self, sample: Sample) -> ClassImage:
        """The class map of one of its `samples`. The PNG is quicker to read, where it cannot lack an edit."""
        path = semantic_path(self.path, sample.name)
        if sample.name in self.edited_images or self._views.read_only:
            return self.state(sample).class_map()
        return read_class_image(path, sample.shape, self.classes)

    def reviewed_pixels(self, sample: Sample) -> Mask | None:
        """(H, W): where a person has had the last word on the class map of one of its `samples`; None if nowhere."""
        return self.state(sample).reviewed_pixels() if sample.name in self.edited_images else None

    @property
    def fingerprint(self) -> str:
        """Of the masks with their edits, and of all that they were made from."""
        with transaction(self._views.database) as database:
            edits = [(key, edit.target, edit.changes) for key, edit in database.standing_edits()]
        if edits and self.manifest["format_version"] > 1:
            return digest(edits, self.manifest["inputs"], self.manifest["weights"])
        return digest(file_digest(self.path / INSTANCES), self.manifest["inputs"])

    @property
    def has_instances(self) -> bool:
        return any(box.state == "rejected" or not box.crowd for each in self.samples.values() for box in each.boxes)

    def changed_images(self) -> list[Path]:
        """Those whose files are no longer the ones that the masks were made from."""
        with transaction(self._views.database) as database:
            digests = {image.name: image.image_digest for image in database.images(bare=True)}
        samples = [sample for sample in self.samples.values() if digests[sample.name]]
        found = map_cores(lambda sample: file_digest(sample.path), samples)
        return [sample.path for sample, now in zip(samples, found, strict=True) if now != digests[sample.name]]

    def require_images(self) -> None:
        if missing := [sample.path for sample in self.samples.values() if not sample.path.is_file()]:
            raise BoxsegError(
                f"{self.path}: {len(missing)} of its images are gone, such as {missing[0]}; "
                "--images DIR says where they are now"
            )
        samples = list(self.samples.values())
        headers = map_cores(lambda sample: read_header(sample.path, self.rendering.page), samples)
        for sample, header in zip(samples, headers, strict=True):
            if (header.upright if sample.upright else header.stored) != sample.shape:
                raise BoxsegError(f"{sample.path}: no longer has the size of its mask in {self.path}")

    @cached_property
    def _by_stem(self) -> dict[str, list[Sample]]:
        index = defaultdict(list)
        for sample in self.samples.values():
            index[sample.path.stem].append(sample)
        return index

    def find(self, sample: Sample) -> Sample | None:
        """Our record of a data set's image: the same file or a copy; or, if that cannot be told, the same name."""
        named = self.samples.get(sample.name)
        found = named if named and named.path == sample.path else self._copy_of(sample, named)
        if found and found.shape != sample.shape:
            raise BoxsegError(f"{self.path}: its mask of {sample.name} has another size than {sample.path}")
        return found

    def _copy_of(self, sample: Sample, named: Sample | None) -> Sample | None:
        namesakes = self._by_stem.get(sample.path.stem, [])
        comparable = [other for other in namesakes if other.path.suffix == sample.path.suffix and other.path.is_file()]
        for other in sorted(comparable, key=lambda other: other.name != sample.name):
            if other.path.samefile(sample.path) or filecmp.cmp(other.path, sample.path, False):
                return other
        return None if named in comparable else named


def _given_mask(mask: ArrayLike, shape: tuple[int, int]) -> BoxMask:
    try:
        pixels = np.asarray(mask)
    except (RuntimeError, TypeError, ValueError) as error:
        raise BoxsegError(f"a mask must be an array of booleans on the CPU: {error}") from error
    if pixels.shape != shape:
        raise BoxsegError(f"the mask has the shape {pixels.shape}, but its image has {shape}")
    if pixels.dtype != bool and not (
        pixels.dtype.kind in "iuf" and set(np.unique(pixels).tolist()) - {0} in ({1}, {255}, set())
    ):
        raise BoxsegError("a mask must be booleans, or hold only 0 and 1, or only 0 and 255; threshold it first")
    if not pixels.any():
        raise BoxsegError("the mask is empty; `delete` removes an object, and `reject` sets its mask aside")
    return BoxMask.of(pixels.astype(bool))


def _given_box(box: ArrayLike | None, shape: tuple[int, int]) -> Corners | None:
    if box is None:
        return None
    try:
        values = np.asarray_chkfinite(box, float).reshape(4).tolist()
    except (TypeError, ValueError) as error:
        raise BoxsegError(f"a box must be four numbers, x0, y0, x1, y1, not {box!r}") from error
    corners, fault = fit_box(values, shape)
    if fault:
        raise BoxsegError(f"the box {values} {fault}")
    return corners
