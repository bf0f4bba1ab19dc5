"""What `convert` writes, as supervision and Datumaro read it. They get an environment of their own."""

import subprocess
import sys

from boxseg.experiments.benchmarks.harness import OUT, VOC, fresh, show, timed
from boxseg.store.label_folder import LabelFolder

_READ = """
import sys
import datumaro, supervision

out, read = sys.argv[1], supervision.DetectionDataset
sets = {
    "coco": read.from_coco(f"{out}/coco/images", f"{out}/coco/annotations/instances_val.json"),
    "yolo": read.from_yolo(f"{out}/yolo/images/val", f"{out}/yolo/labels/val", f"{out}/yolo/data.yaml"),
    "voc": read.from_pascal_voc(f"{out}/voc/JPEGImages", f"{out}/voc/Annotations"),
}
for name, data in sets.items():
    print("supervision", name, sum(len(found) for found in data.annotations.values()))
for name, format in (("coco", "coco_instances"), ("voc", "voc_detection"), ("voc", "voc_segmentation")):
    items = datumaro.Dataset.import_from(f"{out}/{name}", format)
    names = [label.name for label in items.categories()[datumaro.AnnotationType.label]]
    rows = [(item.id, each.group, names[each.label]) for item in items for each in item.annotations]
    print("Datumaro", format, len({row for row in rows if row[2] not in ("background", "ignored")}))
"""


def main() -> None:
    timed("label", VOC, "--split", "val", "--method", "box-sam-fast", "--out", labels := fresh("consumers-labels"))
    out, python = fresh("consumers"), OUT / "consumers-env" / "bin" / "python"
    for to in ("coco", "yolo", "voc"):
        timed("convert", labels, "--to", to, "--out", out / to)
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "supervision", "datumaro"], check=True)
    show("consumer", "format", "objects")
    show("boxseg", "label folder", sum(len(sample.objects) for sample in LabelFolder(labels).samples.values()))
    for line in subprocess.check_output([python, "-c", _READ, out], text=True).splitlines():
        show(*line.split())
