"""`boxseg convert`."""

import re
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from boxseg.datamodules.formats import coco_writer, voc_writer, yolo_writer
from boxseg.datamodules.formats.writing import Export
from boxseg.engine.data import log
from boxseg.engine.freshness import require_fresh
from boxseg.io.files import UNFINISHED, PathLike, claim, file_digest, read_text
from boxseg.io.processes import map_cores
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import class_key

WRITERS = {"coco": coco_writer, "yolo": yolo_writer, "voc": voc_writer}
"""Each has `write`, and the file `INDEX`, which shows that a conversion is finished."""


def convert(
    folder: PathLike,
    out: PathLike,
    *,
    to: str,
    polygons: bool = False,
    leave_out: PathLike | None = None,
    images: PathLike | None = None,
    seed: int = 0,
) -> Path:
    """Write a label folder, with its images, as a `coco`, `yolo` or `voc` data set.

    `leave_out` is a file that names images to skip, as the report saves it. `seed` chooses the validation
    images where the format needs some and the data has none. Returns the file or folder that names the new data set.
    """
    if to not in WRITERS:
        raise BoxsegError(f"--to must be one of {', '.join(WRITERS)}, not {to!r}")
    labels, out = LabelFolder(Path(folder), Path(images) if images else None), Path(out)
    skipped = _named_in(Path(leave_out), labels) if leave_out else set()
    labels.samples = {name: sample for name, sample in labels.samples.items() if name not in skipped}
    if not labels.samples:
        raise BoxsegError(f"{labels.path}: has no image" + (f" that {leave_out} does not name" if skipped else ""))
    labels.require_images()
    splits = require_fresh(labels, Path(images) if images else None)
    labels.samples = {name: replace(s, split=splits.get(name, s.split)) for name, s in labels.samples.items()}
    if to != "voc" and not labels.has_instances and not labels.is_panoptic:
        raise BoxsegError(f"{labels.path}: has class maps but no instances, so only --to voc can hold it")
    if to == "yolo" and (crowds := sum(box.crowd for sample in labels.samples.values() for box in sample.boxes)):
        log.warning("YOLO has no ignore, so %d crowd regions become background", crowds)
    if to == "coco" and (unannotated := [name for name, sample in labels.samples.items() if not sample.annotated]):
        log.warning(
            "%d images had no label file, such as %s; in COCO they show no object", len(unannotated), unannotated[0]
        )
    writer, corrected = WRITERS[to], list(filter(None, map_cores(labels.correction, list(labels.samples.values()))))
    if corrected and to != "voc":
        log.warning(
            "%d class maps were corrected, but %s is made from instances.json, which was not", len(corrected), to
        )
    origin = digest(
        file_digest(labels.path / "instances.json"),
        labels.manifest["inputs"],
        labels.manifest["weights"],
        polygons,
        *(corrected if to == "voc" else ()),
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


def _move_up(finished: Path, last: str) -> None:
    """Into the folder above, in place of what an earlier job that was stopped has left there."""
    for path in sorted(finished.iterdir(), key=lambda path: (path.name == last, "images" in path.name.lower())):
        shutil.rmtree(finished.parent / path.name, ignore_errors=True)
        path.replace(finished.parent / path.name)


def _named_in(file: Path, labels: LabelFolder) -> set[str]:
    """A line is an image's name as the report shows it, or else its file's name or path."""
    by_file, names = defaultdict(list), set()
    for sample in labels.samples.values():
        for spelling in {class_key(sample.path.name), class_key(sample.path.stem)}:
            by_file[spelling].append(sample)
    for line in filter(str.strip, re.split(r"\r\n?|\n", read_text(file))):
        written = PurePosixPath(class_key(line.strip().strip('"').replace("\\", "/")))
        namesakes = by_file.get(written.name, [])
        found = [line] if line in labels.samples else [s.name for s in namesakes if _lies_in(s.path, written.parent)]
        if len(found) != 1:
            cause = f"could be {found[0]} or {found[1]}" if found else f"is no image of {labels.path}"
            raise BoxsegError(f"{file}: {line!r} {cause}; each line must name one image")
        names.add(found[0])
    log.info("%s: %d of the %d images are left out", file, len(names), len(labels.samples))
    return names


def _lies_in(image: Path, folder: PurePosixPath) -> bool:
    return f"{class_key(image.parent.as_posix())}/".endswith(
        "".join(f"/{part}" for part in folder.parts if part != "/") + "/"
    )
