"""Reading the label folder, which everything that produces masks writes."""

import filecmp
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

from boxseg.io.files import MARKER, file_digest, read_json, require_version
from boxseg.io.images import read_header
from boxseg.io.mask_files import read_class_image, read_segments
from boxseg.io.processes import map_cores
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import ClassImage
from boxseg.structures.partition import Segments
from boxseg.structures.records import Box, ClassMap, Id, Sample
from boxseg.structures.rendering import recorded_rendering

FORMAT_VERSION = 1


def semantic_path(folder: Path, name: str) -> Path:
    return folder / f"semantic/{name}.png"


def part_path(folder: Path, name: str) -> Path:
    return folder / f".parts/{digest(name)}.json"


def panoptic_path(folder: Path, name: str) -> Path:
    return folder / "panoptic" / f"{name}.png"


def overlay_path(folder: Path, name: str) -> Path:
    return folder / "overlays" / f"{name}.jpg"


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    if not path.is_file():
        raise BoxsegError(f"{folder}: not a label folder: it has no manifest.json")
    return require_version(path, read_json(path), FORMAT_VERSION, "the manifest of a boxseg label folder")


def begun_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a job's output folder, or nothing if no job has written one there."""
    return read_manifest(folder) if (folder / MARKER).exists() and (folder / "manifest.json").exists() else {}


class LabelFolder:
    """A complete label folder. `images` overrides the image root, for data that has moved."""

    def __init__(self, path: Path, images: Path | None = None) -> None:
        self.path = path
        self.manifest = read_manifest(path)
        if not self.manifest.get("complete"):
            raise BoxsegError(f"{path}: is incomplete; run the command that writes it again to finish it")
        coco = read_json(path / "instances.json")
        try:
            self.classes = ClassMap(tuple(self.manifest["classes"]), tuple(self.manifest["class_ids"]))
            self.image_root = images or Path(self.manifest["image_root"])
            self.rendering = recorded_rendering(self.manifest)
            self.samples = self._samples(coco)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BoxsegError(f"{path}: its manifest.json or instances.json is damaged: {error!r}") from error

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def fingerprint(self) -> str:
        """Of the masks, and of all that they were made from."""
        return digest(file_digest(self.path / "instances.json"), self.manifest["inputs"])

    def _samples(self, coco: dict[str, Any]) -> dict[str, Sample]:
        """Each box's `truth` is its whole annotation in instances.json."""
        labels = {id: index for index, id in enumerate(self.classes.ids, 1)}
        boxes = defaultdict(list)
        sizes = {image["id"]: (image["width"], image["height"]) for image in coco["images"]}
        for row in (row for row in coco["annotations"] if not row.get("rejected")):
            (x, y, w, h), (width, height) = row["bbox"], sizes[row["image_id"]]
            corners = max(x, 0), max(y, 0), min(round(x + w, 6), width), min(round(y + h, 6), height)
            boxes[row["image_id"]].append(
                Box(
                    corners,
                    labels[row["category_id"]],
                    row["id"],
                    crowd=bool(row["iscrowd"]),
                    difficult=bool(row.get("difficult")),
                    score=row.get("score"),
                    bbox=row["bbox"],
                    truth=row,
                )
            )
        samples = {}
        for image in coco["images"]:
            name = image["name"]
            if name.startswith("/") or ".." in name.split("/"):
                raise ValueError(f"the image name {name} leads out of the folder")
            samples[name] = Sample(
                name,
                self.image_root / image["file_name"],
                image["id"],
                (image["height"], image["width"]),
                tuple(boxes[image["id"]]),
                upright=image.get("upright", True),
                annotated=image.get("annotated", True),
                split=image.get("split"),
                rendering=self.rendering,
            )
        return samples

    @cached_property
    def has_instances(self) -> bool:
        return any(sample.objects for sample in self.samples.values())

    def require_images(self) -> None:
        if missing := [sample.path for sample in self.samples.values() if not sample.path.is_file()]:
            raise BoxsegError(
                f"{self.path}: {len(missing)} of its images are gone, such as {missing[0]}; "
                "--images DIR says where they are now"
            )
        samples = list(self.samples.values())
        headers = map_cores(lambda sample: read_header(sample.path, self.rendering.page), samples)
        for sample, header in zip(samples, headers, strict=True):
            if (header.upright if sample.upright else header.stored) != sample.shape:
                raise BoxsegError(f"{sample.path}: no longer has the size of its mask in {self.path}")

    @cached_property
    def _by_stem(self) -> dict[str, list[Sample]]:
        index = defaultdict(list)
        for sample in self.samples.values():
            index[sample.path.stem].append(sample)
        return index

    def find(self, sample: Sample) -> Sample | None:
        """Our record of a data set's image: the same file or a copy; or, if that cannot be told, the same name."""
        named = self.samples.get(sample.name)
        found = named if named and named.path == sample.path else self._copy_of(sample, named)
        if found and found.shape != sample.shape:
            raise BoxsegError(f"{self.path}: its mask of {sample.name} has another size than {sample.path}")
        return found

    def _copy_of(self, sample: Sample, named: Sample | None) -> Sample | None:
        namesakes = self._by_stem.get(sample.path.stem, [])
        comparable = [other for other in namesakes if other.path.suffix == sample.path.suffix and other.path.is_file()]
        for other in sorted(comparable, key=lambda other: other.name != sample.name):
            if other.path.samefile(sample.path) or filecmp.cmp(other.path, sample.path, False):
                return other
        return None if named in comparable else named

    def correction(self, sample: Sample) -> str | None:
        """The fingerprint of an image's class map, if a person has changed it. A changed image is an error."""
        if not (path := part_path(self.path, sample.name)).is_file():
            return None
        part = read_json(path)
        if "image" in part and part["image"] != file_digest(sample.path):
            raise BoxsegError(f"{sample.path}: has changed since {self.path} was made; run that command again")
        found = file_digest(semantic_path(self.path, sample.name))
        return found if found != part.get("png") else None

    def semantic(self, sample: Sample) -> ClassImage:
        return read_class_image(semantic_path(self.path, sample.name), sample.shape, self.classes)

    @property
    def is_panoptic(self) -> bool:
        return bool(self.manifest["method"] == "panoptic")

    @property
    def is_for_instances(self) -> bool:
        """False for a semantic model's folder, unlike one in which a detector found nothing."""
        return bool(self.manifest["method"] != "predict" or "crf" not in self.manifest["settings"])

    @cached_property
    def _known_segments(self) -> dict[Id, dict[int, tuple[int, float]]]:
        labels, path = {id: index for index, id in enumerate(self.classes.ids, 1)}, self.path / "panoptic.json"
        try:
            return {
                row["image_id"]: {
                    each["id"]: (labels[each["category_id"]], each.get("score", 1.0))
                    for each in row["segments_info"]
                    if each["category_id"] in labels
                }
                for row in read_json(path)["annotations"]
            }
        except (KeyError, TypeError) as error:
            raise BoxsegError(f"{path}: is damaged: {error!r}") from error

    def partition(self, sample: Sample) -> tuple[Segments, dict[int, tuple[int, float]]]:
        """The (H, W) segment ids, and the class index and the score of those that are known."""
        return read_segments(panoptic_path(self.path, sample.name), sample.shape), self._known_segments[sample.id]
