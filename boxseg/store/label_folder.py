"""`LabelFolder`: reading and editing the masks that `label`, `predict` and `panoptic` write."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from boxseg.io.files import PathLike
from boxseg.store.database import Database, transaction
from boxseg.store.edits import Editor
from boxseg.store.folder_reader import FolderReader
from boxseg.store.layout import read_manifest
from boxseg.store.opening import open_for_reading, open_for_writing
from boxseg.store.records import Action, ImageRecord, ObjectRecord
from boxseg.store.replay import ImageState
from boxseg.store.views import stamp_of
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.records import Corners, Id, MaskState, fit_box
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
    """`generated`, `accepted`, `corrected` or `rejected`; or `deleted`, which is listed only while it is outdated."""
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


class LabelFolder(FolderReader):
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

    _editing = 0
    """How many `editing` blocks are open."""
    _manifest_stamp: str | None = None

    # Reading

    def objects(self, image: PathLike | None = None) -> list[LabelledObject]:
        """The objects of one image, given by its name or file, or of all images. Crowds are left out."""
        if image is None:
            self._catch_up()
            states: Iterable[ImageState] = self.states()
        else:
            states = [self._present(lambda database: self._image_key(database, image))]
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
            for state in states
            for record in (*state.objects, *state.outdated_deletions)
            if record.id is not None and not record.crowd and not state.is_unused(record)
        ]

    def mask(self, id: Id, sure: bool = False) -> Mask:
        """(H, W) booleans: the object with this annotation id.

        Some methods mark a part of a mask as unsure. With `sure`, that part is left out, as it is in training.
        """
        state = self._present(lambda database: self._keys(database, id)[0])
        with transaction(self._views.database) as database:
            record = self._record(database, state, id)
        mask = state.mask(record)
        return BoxMask(mask.window, mask.foreground if sure else mask.whole).full(state.shape)

    def class_map(self, image: PathLike) -> ClassImage:
        """(H, W) class indices of an image, given by its name or file: 0 is background, and 255 is ignore."""
        return self._present(lambda database: self._image_key(database, image)).class_map()

    def _catch_up(self, image: ImageRecord | None = None) -> bool:
        """Take in what a job or a person has done since: to one image's files, or to any. Returns whether they had."""
        self._follow_manifest()
        with transaction(self._views.database) as database:
            have_changed = self._views.have_changed(database, image)
        if have_changed:
            self._views.synchronise()
            self._forget_snapshot()
        return have_changed

    def _follow_manifest(self) -> None:
        """A job may have changed the classes, and another process may have migrated the folder."""
        if (stamp := stamp_of(self.path / "manifest.json")) != self._manifest_stamp:
            manifest, self._manifest_stamp = read_manifest(self.path), stamp
            if not manifest.items() <= self.manifest.items():
                self._use(open_for_reading(self.path) if manifest["complete"] else open_for_writing(self.path))

    def _present(self, find_image: Callable[[Database], int]) -> ImageState:
        """An image as it is at this moment."""
        self._follow_manifest()
        while True:
            with transaction(self._views.database) as database:
                image = database.image(find_image(database))
            if not self._catch_up(image):
                return ImageState(image, self.classes)

    def history(self) -> list[LoggedEdit]:
        """Every edit that was ever made, oldest first."""
        self._catch_up()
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
            self._use(open_for_writing(self.path))
            self._views.synchronise()
        self._editing += 1
        try:
            yield self
        finally:
            self._editing -= 1
            if not self._editing:
                self._use(open_for_writing(self.path))
                self._views.synchronise()

    @contextmanager
    def _writing(self) -> Iterator[Database]:
        with self.editing(), transaction(self._views.database, write=True) as database:
            yield database
            self._forget_snapshot()

    @contextmanager
    def _edit(self, id: Id) -> Iterator[tuple[Editor, ObjectRecord]]:
        with self._writing() as database:
            state = ImageState(database.image(self._keys(database, id)[0]), self.classes)
            yield Editor(database, state.image), self._record(database, state, id)

    def _keys(self, database: Database, id: Id) -> tuple[int, int]:
        if isinstance(id, bool) or not isinstance(id, Integral | str):
            raise BoxsegError(f"an object is given by its annotation id, a whole number or text, not by {id!r}")
        if not (keys := database.find_object(id if isinstance(id, str) else int(id))):
            raise BoxsegError(f"{self.path}: has no object with the id {id!r}; `objects()` lists them")
        return keys

    def _record(self, database: Database, state: ImageState, id: Id) -> ObjectRecord:
        """The object with this id, in the `state` of its image."""
        _, key = self._keys(database, id)
        record = next((record for record in (*state.objects, *state.outdated_deletions) if record.key == key), None)
        if not record or database.image_key(state.image.name) is None:
            raise BoxsegError(f"{self.path}: the object {id!r} was deleted, or its box is gone from the data set")
        return record

    def _class_name(self, name: str) -> str:
        if not isinstance(name, str) or (index := self.classes.index(name)) < 0:
            raise BoxsegError(f"{self.path}: has no class {name!r}; its classes are {self.classes.in_words}")
        return self.classes.titles[index]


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
