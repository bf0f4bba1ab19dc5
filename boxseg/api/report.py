"""`boxseg report`."""

from pathlib import Path

from boxseg.io.files import PathLike, require_local
from boxseg.store.label_folder import LabelFolder
from boxseg.store.run_folder import RunFolder
from boxseg.structures.errors import BoxsegError
from boxseg.viz.label_report import write_label_report
from boxseg.viz.page import is_report
from boxseg.viz.run_report import write_run_report


def report(
    folder: PathLike, out: PathLike | None = None, *, pictures: int = 6000, images: PathLike | None = None
) -> Path:
    """Write one HTML page for a label folder or a run, by default its `report.html`, and return the page's path."""
    path = require_local(out) if out else Path(folder, "report.html")
    if path.suffix.lower() not in (".html", ".htm"):
        path /= "report.html"
    if path.exists() and not is_report(path):
        raise BoxsegError(f"{path}: exists and is not a boxseg report; choose another --out")
    if (run := RunFolder(Path(folder))).exists():
        write_run_report(run, path)
    else:
        labels = LabelFolder(Path(folder), Path(images) if images else None)
        labels.require_images()
        write_label_report(labels, path, max(0, pictures))
    return path
