"""MegaDetector's batch output: what it found in the images of camera traps."""

from pathlib import Path

from boxseg.datamodules.formats.listing import Listing, Request, corners_of, number
from boxseg.datamodules.formats.named import Record, Shape, as_listing, parsing
from boxseg.io.files import mentions, read_json
from boxseg.structures.errors import ImageError

_USUAL_THRESHOLD = 0.2  # of version 5, for a file that states none


def recognises(path: Path) -> bool:
    marks = rb'"detection_categories"\s*:|"detections"\s*:\s*\[\s*(\]|\{\s*"(category|conf|bbox)")'
    return path.suffix.lower() == ".json" and path.is_file() and mentions(path, marks)


def splits(path: Path) -> dict[str, Path]:
    return {}


def read(request: Request) -> Listing:
    """The file lists even hopeless detections, so those below the detector's typical threshold are left out."""
    path, problems = request.path, request.problems
    names, threshold, images = dict[str, str](), _USUAL_THRESHOLD, []
    with parsing(problems, path, "MegaDetector"):
        document = read_json(path)
        names = {str(id): str(name) for id, name in document["detection_categories"].items()}
        stated = (document.get("info") or {}).get("detector_metadata") or {}
        threshold = number(stated.get("typical_detection_threshold", threshold), "typical_detection_threshold")
        images = list(document["images"])
    records, weak = [], 0
    for position, image in enumerate(images, 1):
        with parsing(problems, f"{path}, image {position}", "MegaDetector"):
            if image.get("failure") or image.get("detections") is None:
                raise ImageError(f"MegaDetector failed on {image['file']}")
            record = Record(str(image["file"]), relative=True)
            for row in image["detections"]:
                corners = corners_of("corner", *(number(value, '"bbox"') for value in row["bbox"]))
                if (score := number(row["conf"], '"conf"')) >= threshold:
                    record.boxes.append(Shape(names[str(row["category"])], corners, score))
            weak += len(image["detections"]) - len(record.boxes)
            records.append(record)
    if weak:
        problems.add(
            "note", path, f"{weak} detections are below the typical threshold, {threshold:g}, and are not used"
        )
    return as_listing(request, records, declared=list(names.values()))
