"""Writing a label folder as a data set for other tools."""

import shutil
from dataclasses import replace
from pathlib import Path

from boxseg.datamodules.formats.writers import Writer, find_writer
from boxseg.datamodules.formats.writing import Export
from boxseg.engine import data
from boxseg.engine.data import log
from boxseg.engine.freshness import require_fresh
from boxseg.io.files import UNFINISHED, PathLike, claim
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError


def convert_folder(
    folder: PathLike,
    out: PathLike,
    *,
    to: str | Writer,
    polygons: bool,
    leave_out: PathLike | None,
    images: PathLike | None,
    seed: int,
) -> Path:
    """The work of `boxseg.convert`. A finished conversion is left as it is, and one of other labels is refused."""
    to, writer = find_writer(to)
    labels, out = LabelFolder(folder, images), Path(out)
    skipped = data.leave_out(leave_out, labels.samples.values(), labels.path) if leave_out else set()
    labels.samples = {name: sample for name, sample in labels.samples.items() if name not in skipped}
    if not labels.samples:
        raise BoxsegError(f"{labels.path}: has no image" + (f" that {leave_out} does not name" if skipped else ""))
    labels.require_images()
    splits = require_fresh(labels, Path(images) if images else None)
    labels.samples = {name: replace(s, split=splits.get(name, s.split)) for name, s in labels.samples.items()}
    if to in ("coco", "yolo") and not labels.has_instances and labels.kind != "partitions":
        raise BoxsegError(f"{labels.path}: has class maps but no instances, so only --to voc can hold it")
    if to == "yolo":
        _leave_out_rejected(labels)
    if to == "coco" and (unannotated := [name for name, sample in labels.samples.items() if not sample.annotated]):
        log.warning(
            "%d images had no label file, such as %s; in COCO they show no object", len(unannotated), unannotated[0]
        )
    if changed := labels.changed_images():
        raise BoxsegError(f"{changed[0]}: has changed since {labels.path} was made; run that command again")
    origin = digest(
        labels.edits_fingerprint or labels.fingerprint,
        labels.manifest["weights"],
        polygons,
        *sorted(skipped),
        *([seed] if seed else []),
    )
    less = f", without {len(skipped)} images" if skipped else ""
    with claim(out, f"{to} data set (from labels {origin[:8]}{less})"):
        if (out / writer.INDEX).exists():  # it may have been corrected since
            log.info("%s is converted already, and is left as it is", out)
        else:
            (out / UNFINISHED).mkdir(exist_ok=True)
            writer.write(Export(labels, out / UNFINISHED, polygons, seed))
            _move_up(out / UNFINISHED, last=writer.INDEX)
        shutil.rmtree(out / UNFINISHED, ignore_errors=True)
    return out if to == "voc" else out / str(writer.INDEX)


def _leave_out_rejected(labels: LabelFolder) -> None:
    """YOLO cannot say that an object has no mask, so the object would train as background."""
    kept = {name: s for name, s in labels.samples.items() if all(box.state != "rejected" for box in s.boxes)}
    if not kept:
        raise BoxsegError(f"{labels.path}: every image has a rejected mask, which YOLO cannot hold; use --to coco")
    if left_out := len(labels.samples) - len(kept):
        log.warning("YOLO has no ignore, so %d images with a rejected mask are left out", left_out)
    if crowds := sum(box.crowd for sample in kept.values() for box in sample.boxes):
        log.warning("YOLO has no ignore, so %d crowd regions become background", crowds)
    labels.samples = kept


def _move_up(finished: Path, last: str) -> None:
    """Into the folder above, in place of what an earlier job that was stopped has left there."""
    for path in sorted(finished.iterdir(), key=lambda path: (path.name == last, "images" in path.name.lower())):
        shutil.rmtree(finished.parent / path.name, ignore_errors=True)
        path.replace(finished.parent / path.name)
