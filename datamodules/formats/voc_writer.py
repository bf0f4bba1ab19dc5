"""A label folder as a VOC data set. Its masks have an ignore value, so unsure pixels stay unsure."""

from collections import defaultdict
from itertools import product
from xml.etree import ElementTree

import numpy as np

from boxseg.datamodules.formats.voc import IGNORED_LINE
from boxseg.datamodules.formats.writing import Export
from boxseg.io.files import write_text
from boxseg.io.mask_files import PALETTE, write_class_image
from boxseg.io.processes import map_cores
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Sample
from boxseg.structures.windows import Window

INDEX = "labelmap.txt"
_MOST = 254  # classes, and objects in an image


def _add(parent: ElementTree.Element, tag: str, **children: object) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    for name, value in children.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element


def _annotation(sample: Sample, file_name: str, names: tuple[str, ...]) -> str:
    root = ElementTree.Element("annotation")
    ElementTree.SubElement(root, "filename").text = file_name
    _add(root, "size", width=sample.shape[1], height=sample.shape[0], depth=3)
    for box in sample.objects:
        x0, y0, x1, y1 = Window.of(box.corners, sample.shape)
        element = _add(
            root,
            "object",
            name=names[box.label - 1],
            pose="Unspecified",
            truncated=0,
            difficult=int(box.difficult),
        )
        _add(element, "bndbox", xmin=x0 + 1, ymin=y0 + 1, xmax=x1, ymax=y1)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def write(export: Export) -> None:
    out, classes = export.out, export.classes
    if max([len(classes.names), *(len(sample.objects) for sample in export.samples)]) > _MOST:
        raise BoxsegError(
            f"{export.folder.path}: VOC's masks hold at most {_MOST} classes, and as many objects in an image; "
            "use --to coco"
        )

    def convert(sample: Sample) -> None:
        name = export.name(sample)
        image = export.copy_image(sample, out / "JPEGImages" / name, ("JPEG",))
        if not sample.annotated:
            return
        write_text(out / "Annotations" / f"{name}.xml", _annotation(sample, image.name, classes.names))
        semantic = export.semantic(sample)
        write_class_image(out / "SegmentationClass" / f"{name}.png", semantic)
        if sample.objects or not semantic.any():
            instances = np.where(semantic == classes.ignore_index, 255, 0).astype(np.uint8)
            for value, (_, mask) in sorted(enumerate(export.objects(sample), 1), key=lambda item: -item[1][0].area):
                mask.paint(instances, value)
            write_class_image(out / "SegmentationObject" / f"{name}.png", instances)

    list(map_cores(convert, export.samples))
    lists = defaultdict(list)
    for sample in (sample for sample in export.samples if sample.annotated):
        lists[export.split(sample)].append(f"{export.name(sample)}\n")
    for group, (split, names) in product(("Main", "Segmentation"), lists.items()):
        write_text(out / "ImageSets" / group / f"{split}.txt", "".join(names))
    rows = [f"{name}:{r},{g},{b}::" for name, (r, g, b) in zip(("background", *classes.names), PALETTE, strict=False)]
    write_text(out / INDEX, "\n".join(["# label:color_rgb:parts:actions", *rows, IGNORED_LINE, ""]))
