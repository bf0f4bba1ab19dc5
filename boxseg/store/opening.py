"""Opening a label folder's database, whichever format version the folder has and whether or not it can be written."""

import os
import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

from boxseg.io.files import atomic
from boxseg.store.layout import DATABASE, FORMAT_VERSION, Manifest, read_manifest, write_manifest
from boxseg.store.migration import build_database, convert_parts
from boxseg.store.views import Views


def open_for_writing(folder: Path, mending: bool = False) -> Views:
    """A folder of format version 1 is brought to the present one."""
    views = Views(folder, folder / DATABASE, read_manifest(folder), mending=mending)
    if views.database.exists() and views.manifest["format_version"] == FORMAT_VERSION:
        return views
    # The manifest changes last, so a folder whose migration was killed is still a whole one of version 1.
    with atomic(views.database) as temporary:
        manifest = (
            views.manifest | build_database(views, temporary) | {"format_version": FORMAT_VERSION, "kind": views.kind}
        )
    write_manifest(folder, manifest)
    convert_parts(folder, manifest)
    return replace(views, manifest=manifest)


def open_for_reading(folder: Path, manifest: Manifest) -> Views:
    """With every change to a view taken in.

    A folder of format version 1, or one that cannot be written, stays as it is: that happens in a private database.
    """
    views = Views(folder, folder / DATABASE, manifest)
    if not views.database.exists() or manifest["format_version"] < FORMAT_VERSION:
        views = _private(views)
        manifest.update(build_database(views, views.database))
    elif views.are_current():
        return views
    elif not all(os.access(path, os.W_OK) for path in (folder, views.database)):
        views = _private(views)
        shutil.copyfile(folder / DATABASE, views.database)
    views.synchronise()
    return views


def _private(views: Views) -> Views:
    """With a database in a temporary folder, which lasts as long as the result does."""
    temporary = tempfile.mkdtemp(prefix="boxseg-")
    private = replace(views, database=Path(temporary, DATABASE), read_only=True)
    weakref.finalize(private, shutil.rmtree, temporary, ignore_errors=True)
    return private
