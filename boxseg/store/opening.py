"""Opening a label folder's database, whichever format version the folder has and whether or not it can be written."""

import os
import shutil
import tempfile
import weakref
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from boxseg.io.files import MARKER, atomic, naming_write_errors
from boxseg.store.layout import DATABASE, FORMAT_VERSION, Manifest, read_manifest, write_manifest
from boxseg.store.migration import build_database, convert_parts
from boxseg.store.views import Views
from boxseg.structures.errors import BoxsegError


def _needs_migration(folder: Path, manifest: Manifest) -> bool:
    return manifest["format_version"] < FORMAT_VERSION or not (folder / DATABASE).exists()


def _migration_lock(folder: Path) -> AbstractContextManager[object]:
    from filelock import FileLock

    return FileLock(folder / f"{MARKER}.migration.lock")


def open_for_writing(folder: Path, mending: bool = False) -> Views:
    """A folder of format version 1 is brought to the present one."""
    if _needs_migration(folder, read_manifest(folder)):
        with naming_write_errors(folder), _migration_lock(folder):
            _migrate(Views(folder, folder / DATABASE, read_manifest(folder), mending=mending))
    return Views(folder, folder / DATABASE, read_manifest(folder), mending=mending)


def _migrate(views: Views) -> None:
    """The manifest changes last, so a folder whose migration was killed is still a whole one of version 1."""
    if not _needs_migration(views.path, views.manifest):  # another process has done it meanwhile
        return
    with atomic(views.database) as temporary:
        manifest = views.manifest | build_database(views, temporary)
    write_manifest(views.path, manifest | {"format_version": FORMAT_VERSION, "kind": views.kind})
    convert_parts(views.path, manifest)


def open_for_reading(folder: Path) -> Views:
    """With every change to a view taken in.

    A folder of format version 1, or one that cannot be written, stays as it is: that happens in a private database.
    """
    manifest = read_manifest(folder)
    if not manifest.get("complete"):
        raise BoxsegError(f"{folder}: is incomplete; run the command that writes it again to finish it")
    for key in ("classes", "class_ids", "image_root", "method", "settings"):
        if key not in manifest:
            raise BoxsegError(f"{folder}: its manifest.json is damaged: it has no {key}")
    views = Views(folder, folder / DATABASE, manifest)
    if _needs_migration(folder, manifest):
        return _read_privately(views)
    if not views.are_current():
        if not all(os.access(path, os.W_OK) for path in (folder, views.database)):
            views = _private(views)
            shutil.copyfile(folder / DATABASE, views.database)
        views.synchronise()
    return views


def _read_privately(views: Views) -> Views:
    """If another process migrates the folder meanwhile, what was read may be mixed, and it is opened again."""
    views = _private(views)
    try:
        views.manifest.update(build_database(views, views.database))
        views.synchronise()
    except (BoxsegError, OSError):
        if _needs_migration(views.path, read_manifest(views.path)):
            raise
    return views if _needs_migration(views.path, read_manifest(views.path)) else open_for_reading(views.path)


def _private(views: Views) -> Views:
    """With a database in a temporary folder, which lasts as long as the result does."""
    temporary = tempfile.mkdtemp(prefix="boxseg-")
    private = replace(views, database=Path(temporary, DATABASE), read_only=True)
    weakref.finalize(private, shutil.rmtree, temporary, ignore_errors=True)
    return private
