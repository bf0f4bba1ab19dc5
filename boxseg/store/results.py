"""One image's result, on its way from a job's worker through `.parts/` to the records of the database."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace

from boxseg.io.coco_json import Row
from boxseg.io.files import relative_name
from boxseg.io.mask_files import class_image_bytes, segments_bytes
from boxseg.store.fingerprints import Fingerprint
from boxseg.store.objects import encode_mask
from boxseg.store.records import ImageRecord, ObjectRecord, Segment
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.partition import Partition, segment_ids
from boxseg.structures.records import Box, Dataset, Pixels, Sample, StoredMask


@dataclass(frozen=True)
class Result:
    """What a job makes for one image."""

    semantic: ClassImage | None = None
    """The class map, if it is more than the `masks` painted over each other."""
    masks: Sequence[BoxMask] = ()
    """One for each of its objects."""
    partition: Partition | None = None
    overlay: Pixels | None = None
    """A picture of the partition."""


def bare_part(fingerprint: Fingerprint) -> Row:
    """A part that says: the database has this image's masks under that fingerprint."""
    return {"fingerprint": fingerprint.inputs, "image": fingerprint.image, "views": {}}


def encode_result(
    sample: Sample, fingerprint: Fingerprint, result: Result, detecting: bool
) -> tuple[Row, dict[str, bytes]]:
    """The part for `.parts/`, and the PNG files that are in it."""
    part, pictures = bare_part(fingerprint), {}
    part["masks"] = [encode_mask(mask, sample.shape) for mask in result.masks]
    if result.semantic is not None:
        pictures["semantic"] = class_image_bytes(result.semantic)
    if partition := result.partition:
        ids = segment_ids(len(partition.detections))
        pictures["panoptic"] = segments_bytes(ids[partition.segments])
        columns = ids.tolist(), partition.detections.tolist(), partition.areas, partition.windows
        part["segments"] = list(zip(*columns, strict=True))
    if detecting:
        part["boxes"] = [(box.corners, box.label, box.score) for box in sample.boxes]
    return part | {file: b64encode(content).decode() for file, content in pictures.items()}, pictures


def image_record(
    dataset: Dataset, sample: Sample, part: Row | None, earlier: ImageRecord | None, detecting: bool
) -> ImageRecord | None:
    """The image as the data set has it now, with the masks of its part or its `earlier` ones; else None."""
    image = ImageRecord(
        name=sample.name,
        file_name=relative_name(sample.path, dataset.image_root),
        id=sample.id,
        shape=sample.shape,
        fingerprint=part["fingerprint"] if part else earlier.fingerprint if earlier else "",
        image_digest=part["image"] if part else earlier.image_digest if earlier else None,
        upright=sample.upright,
        annotated=sample.annotated,
        split=sample.split,
    )
    boxes: Sequence[Box] = sample.boxes
    if part and "masks" in part:
        image.class_map = b64decode(part["semantic"]) if "semantic" in part else None
        if "panoptic" in part:
            image.partition = b64decode(part["panoptic"])
            image.segments = [Segment(*segment) for segment in part["segments"]]
        if detecting:
            boxes = [Box(tuple(corners), label, score=score) for corners, label, score in part["boxes"]]
        masks = (StoredMask(*mask) for mask in part["masks"])
    elif earlier:
        image.class_map, image.partition, image.segments = earlier.class_map, earlier.partition, earlier.segments
        made = replace(earlier, fingerprint=image.fingerprint).job_objects
        if detecting:
            return replace(image, objects=[replace(record) for record in made])
        masks = (record.mask for record in made if not record.crowd)
    else:
        return None
    image.objects = [
        ObjectRecord(
            class_name=dataset.classes.names[box.label - 1],
            corners=box.corners,
            mask=_crowd_mask(box) if box.crowd else next(masks),
            bbox=box.bbox,
            crowd=box.crowd,
            difficult=box.difficult,
            score=box.score,
            state=box.state,
            id=box.id,
            position=position,
            fingerprint=image.fingerprint,
        )
        for position, box in enumerate(boxes)
    ]
    return image


def _crowd_mask(box: Box) -> StoredMask:
    """A crowd gets no mask of ours. It keeps its own, or else fills its box."""
    x0, y0, x1, y1 = box.corners
    own = box.truth if isinstance(box.truth, list | dict) else None
    return box.stored or StoredMask(own or [[x0, y0, x1, y0, x1, y1, x0, y1]], area=box.area)
