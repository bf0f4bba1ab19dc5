"""`boxseg report`."""

from __future__ import annotations

from pathlib import Path

from boxseg.api.command import PathLike, command
from boxseg.structures.errors import BoxsegError


@command
def report(
    folder: PathLike, out: PathLike | None = None, *, pictures: int = 6000, images: PathLike | None = None
) -> Path:
    """Write an HTML page for a label folder or a run.

    Args:
        folder: A label folder or a run.
        out: The page to write. By default the folder's report.html.
        pictures: The most pictures on the page.
        images: Where the images are now, if they have moved.

    Returns:
        The page's path.

    Example:
        >>> boxseg.report("labels")
    """
    from boxseg.io.files import require_local
    from boxseg.store.label_folder import LabelFolder
    from boxseg.store.run_folder import RunFolder
    from boxseg.viz.label_report import write_label_report
    from boxseg.viz.page import is_report
    from boxseg.viz.run_report import write_run_report

    path = require_local(out) if out else Path(folder, "report.html")
    if path.suffix.lower() not in (".html", ".htm"):
        path /= "report.html"
    if path.exists() and not is_report(path):
        raise BoxsegError(f"{path}: exists and is not a boxseg report; choose another --out")
    if (run := RunFolder(Path(folder))).exists():
        write_run_report(run, path)
    else:
        labels = LabelFolder(folder, images)
        labels.require_images()
        write_label_report(labels, path, max(0, pictures))
    return path
