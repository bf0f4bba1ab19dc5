"""`boxseg convert`."""

from pathlib import Path

from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike, claim, digest, file_digest
from boxseg.core.label_folder import LabelFolder
from boxseg.datamodules.formats import coco_writer, voc_writer, yolo_writer
from boxseg.datamodules.formats.writing import Export
from boxseg.workflows.data import log
from boxseg.workflows.threads import map_threads

WRITERS = {"coco": coco_writer, "yolo": yolo_writer, "voc": voc_writer}
"""Each has `write`, which ends by writing the file `INDEX`."""


def convert(
    folder: PathLike, out: PathLike, *, to: str, polygons: bool = False, images: PathLike | None = None
) -> Path:
    """Write a label folder, with its images, as a `coco`, `yolo` or `voc` data set.

    Returns the file or folder that names the new data set.
    """
    if to not in WRITERS:
        raise BoxsegError(f"--to must be one of {', '.join(WRITERS)}, not {to!r}")
    labels, out = LabelFolder(Path(folder), Path(images) if images else None), Path(out)
    labels.require_images()
    if to != "voc" and not labels.has_instances:
        raise BoxsegError(f"{labels.path}: has class maps but no instances, so only --to voc can hold it")
    if to == "yolo" and (crowds := sum(box.crowd for sample in labels.samples.values() for box in sample.boxes)):
        log.warning("YOLO has no ignore, so %d crowd regions become background", crowds)
    if not labels.samples:
        raise BoxsegError(f"{labels.path}: has no image")
    if to == "coco" and (unannotated := labels.manifest["unannotated"]):
        log.warning(
            "%d images had no label file, such as %s; in COCO they show no object", len(unannotated), unannotated[0]
        )
    writer, corrected = WRITERS[to], [each for each in map_threads(labels.correction, labels.samples.values()) if each]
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
    )
    with claim(out, f"{to} data set (from labels {origin[:8]})"):
        if (out / writer.INDEX).exists():  # it may have been corrected since
            log.info("%s is converted already, and is left as it is", out)
        else:
            writer.write(Export(labels, out, polygons, map_threads))
    return out if to == "voc" else out / str(writer.INDEX)
