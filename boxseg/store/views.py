"""Keeping a label folder's documented files and its database in step, in both directions.

A file that a person has changed is taken in as edits. Then every file that lacks an edit is written anew.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from boxseg.io.files import file_digest, write_bytes
from boxseg.io.mask_files import class_image_bytes, read_painted, read_segments, segments_bytes
from boxseg.io.processes import map_cores
from boxseg.store.changed_json import take_in_instances, take_in_panoptic
from boxseg.store.coco_views import image_row, write_instances, write_panoptic
from boxseg.store.database import Database, transaction
from boxseg.store.edits import Editor
from boxseg.store.layout import (
    INSTANCES,
    PANOPTIC,
    Kind,
    Manifest,
    kind_of,
    overlay_path,
    read_manifest,
    write_manifest,
)
from boxseg.store.records import ImageRecord, View
from boxseg.store.replay import ImageState
from boxseg.structures.digests import content_digest
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.records import ClassMap

log = logging.getLogger("boxseg")
_AT_ONCE = 2000  # images whose records are in memory while their views are written


def stamp_of(path: str | Path) -> str | None:
    """A file's size and time; None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - Path's is five times slower
    except FileNotFoundError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


def set_aside(folder: Path, path: Path) -> Path:
    """Keep a copy of a file that a person may have worked on in the folder's `edited/`."""
    name = path.relative_to(folder / "semantic" if path.is_relative_to(folder / "semantic") else folder)
    copy = folder / "edited" / name.with_stem(f"{name.stem}-{file_digest(path)[:8]}")
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, copy)
    return copy


@dataclass(frozen=True)
class Views:
    """The documented files of the label folder at `path`, whose records are in `database`."""

    path: Path
    database: Path
    manifest: Manifest
    read_only: bool = False
    """Whether the folder is to stay as it is. Then `database` is a private copy."""
    mending: bool = False
    """Whether a PNG that cannot be decoded is written anew, as a job does, and not reported."""
    _unchanged: set[tuple[str, str | None, str]] = field(default_factory=set, init=False)
    """Files whose time has changed, as copying does, but that have been read and are as they were written."""

    @cached_property
    def classes(self) -> ClassMap:
        return ClassMap(tuple(self.manifest["classes"]), tuple(self.manifest["class_ids"]))

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.manifest["method"], self.manifest["settings"])

    @property
    def _image_files(self) -> tuple[str, ...]:
        return ("semantic", "panoptic") if self.kind == "partitions" else ("semantic",)

    @property
    def _json_files(self) -> tuple[str, ...]:
        return (INSTANCES, PANOPTIC) if self.kind == "partitions" else (INSTANCES,)

    def _all(self, database: Database) -> Iterator[tuple[str, View, bool]]:
        """Each view's path and record, and whether it is to be written anew."""
        views, latest = database.views(), database.latest_edits()
        files = [(file, 0, "") for file in self._json_files]
        files += [(file, key, name) for name, key in database.image_keys().items() for file in self._image_files]
        latest[0] = max(latest.values(), default=0)
        for file, key, name in files:
            view = views.get((key, file)) or View(file, key, digest="", stamp="", shows=0, is_outdated=True)
            yield self._path(view, name), view, view.is_outdated or view.shows < latest.get(key, 0)

    def _path(self, view: View, name: str) -> str:
        return f"{self.path}/{view.file}/{name}.png" if view.image else f"{self.path}/{view.file}"

    def _is_changed(self, path: str, view: View, stamp: str | None) -> bool:
        """Whether the file is there, and is not the one that boxseg wrote."""
        if not view.digest or stamp in (None, view.stamp) or (path, stamp, view.digest) in self._unchanged:
            return False
        if file_digest(Path(path)) != view.digest:
            return True
        self._unchanged.add((path, stamp, view.digest))
        return False

    def are_current(self) -> bool:
        with transaction(self.database) as database:
            return not any(
                is_due or not (stamp := stamp_of(path)) or self._is_changed(path, view, stamp)
                for path, view, is_due in self._all(database)
            )

    def have_changed(self, database: Database, image: ImageRecord | None) -> bool:
        """Whether a person has changed a file that concerns one image, or any."""
        if image:
            views = ((self._path(view, image.name), view) for view in database.views(image.key).values())
        else:
            views = ((path, view) for path, view, _ in self._all(database))
        return any(self._is_changed(path, view, stamp_of(path)) for path, view in views)

    @contextmanager
    def taken_in(self) -> Iterator[Database]:
        """A transaction in which files may be written over, since people's changes to them are on disk as edits."""
        while True:
            with transaction(self.database, write=True) as database:
                if not self._take_in(database):
                    yield database
                    return

    def synchronise(self) -> None:
        with self.taken_in() as database:
            if not self.read_only and read_manifest(self.path).get("complete"):
                self.write(database)

    def _take_in(self, database: Database) -> bool:
        """Log what people have changed in the files as edits. Returns whether any file had been changed."""
        changed = [
            (Path(path), view) for path, view, _ in self._all(database) if self._is_changed(path, view, stamp_of(path))
        ]
        for path, view in changed:
            found = view._replace(digest=file_digest(path), stamp=stamp_of(path) or "")
            before = database.latest_edit()
            try:
                self._take_in_file(database, path, view)
            except (AttributeError, BoxsegError, IndexError, KeyError, TypeError, ValueError) as error:
                if not (self.mending and isinstance(error, ImageError)):
                    raise self._refusal(path, error) from error
                log.warning(
                    "%s cannot be decoded and is written anew; it is kept as %s", path, set_aside(self.path, path)
                )
            if count := database.latest_edit() - before:
                log.info("%s was changed, which is taken in as %d edits", path, count)
            if not view.image and not self.read_only:
                set_aside(self.path, path)  # it may hold keys that boxseg does not know
            database.save_view(found._replace(is_outdated=True))
        return bool(changed)

    @staticmethod
    def _refusal(path: Path, error: Exception) -> BoxsegError:
        cause = str(error).removeprefix(f"{path}: ") if isinstance(error, BoxsegError) else f"it is damaged ({error!r})"
        return BoxsegError(
            f"{path}: was changed, and cannot be taken in as edits: {cause}. "
            "Mend it, or move it away to have it written anew"
        )

    def _take_in_file(self, database: Database, path: Path, view: View) -> None:
        if not view.image:
            take_in = take_in_instances if view.file == INSTANCES else take_in_panoptic
            take_in(database, path, self.classes, view.shows)
            return
        image = database.image(view.image)
        written, state = ImageState(image, self.classes, until=view.shows), ImageState(image, self.classes)
        if view.file == "panoptic":
            ids = read_segments(path, image.shape)
            if all((ids != each.segment_ids()).any() for each in (written, state)):
                raise BoxsegError("segments can be corrected in semantic/, instances.json and panoptic.json only")
            return
        shown, target = written.class_map(), state.class_map()
        painted = read_painted(path, shown, self.classes)
        changed = (painted != shown) & (painted != target)
        if not changed.any():
            return
        editor = Editor(database, image)
        if self.kind != "class maps":
            from boxseg.store.painted_maps import edit_objects

            edit_objects(editor, state, painted, changed)
        target[changed] = painted[changed]
        explained = ImageState(database.image(view.image), self.classes).class_map()
        editor.paint(target, target != explained, self.classes)

    def write(self, database: Database) -> dict[str, str]:
        """Write each file that is missing or lacks an edit. Returns the fingerprints of the JSON files."""
        latest = database.latest_edit()
        due = [(Path(path), view) for path, view, is_due in self._all(database) if is_due or not stamp_of(path)]
        pictures = [(path, view) for path, view in due if view.image]
        for start in range(0, len(pictures), _AT_ONCE):
            batch = [(path, view, database.image(view.image)) for path, view in pictures[start : start + _AT_ONCE]]
            for view in map_cores(lambda each: self._write_picture(*each), batch):
                database.save_view(view._replace(shows=latest, is_outdated=False))
        for path, view in due:
            if not view.image:
                self._write_json(database, path)
                database.save_view(View(view.file, 0, file_digest(path), stamp_of(path) or "", latest, False))
        merged = database.json_digests()
        if (manifest := read_manifest(self.path)).get("complete") and manifest.get("merged") != merged:
            write_manifest(self.path, manifest | {"merged": merged})
        return merged

    def _write_picture(self, path: Path, view: View, image: ImageRecord) -> View:
        state = ImageState(image, self.classes)
        if view.file == "semantic":
            content = class_image_bytes(state.class_map())
        else:
            content = segments_bytes(state.segment_ids())
            if image.edits:  # it shows the partition as it was; the report draws its own
                overlay_path(self.path, image.name).unlink(missing_ok=True)
        write_bytes(path, content)
        return view._replace(digest=content_digest(content), stamp=stamp_of(path) or "")

    def _write_json(self, database: Database, path: Path) -> None:
        images = [image_row(image) for image in database.images(bare=True)]
        states = (ImageState(image, self.classes) for image in database.images())
        if path.name == INSTANCES:
            write_instances(path, images, states, self.classes)
        else:
            write_panoptic(path, images, states, self.classes, self.manifest["unknown_id"])
