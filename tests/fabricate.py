"""Tiny data sets in the real on-disk layouts. Red discs are `disc`, and blue squares are `square`."""

import csv
import json
import re
import subprocess
import sys

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask
from scipy.io import savemat

NAMES = ("disc", "square")
TINY = {
    "model.encoder": "test_resnet",
    "model.image_size": 64,
    "model.width": 16,
    "trainer.max_steps": 4,
    "data.validations": 2,
    "data.holdout": 0.1,
}
"""Overrides of the recipe `demo` that train in a moment."""


def scene(seed, shape=(64, 96)):
    """An image and its objects as (class index from 0, integer corners, mask)."""
    rng = np.random.default_rng(seed)
    image = rng.normal((90, 140, 90), 6, (*shape, 3))
    y, x = np.indices(shape)
    objects = []
    for side, kind in enumerate(rng.permutation(2)):
        radius = rng.uniform(0.2, 0.3) * shape[0]
        dy, dx = y - rng.uniform(0.38, 0.62) * shape[0], x - (0.25 + 0.5 * side) * shape[1]
        mask = np.maximum(abs(dy), abs(dx)) < radius if kind else np.hypot(dy, dx) < radius
        image[mask] += (-50, -80, 130) if kind else (130, -90, -50)
        rows, columns = np.nonzero(mask)
        objects.append(
            (int(kind), [int(v) for v in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)], mask)
        )
    return image.clip(0, 255).astype(np.uint8), objects


def rectangle(x0, y0, x1, y1):
    """A mask of a scene's size."""
    mask = np.zeros((64, 96), bool)
    mask[y0:y1, x0:x1] = True
    return mask


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def scenes(folder, count, first=0):
    for seed in range(first, first + count):
        image, objects = scene(seed)
        save(folder / f"im{seed}.png", image)
        yield f"im{seed}", objects


def voc_object(name, x0, y0, x1, y1, extra=""):
    box = f"<bndbox><ymax>{y1}</ymax><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax></bndbox>"
    return f"<object>{extra}<name>{name}</name>{box}</object>"


def voc(root, count=4, val=0, names=NAMES):
    order = {name: index for index, name in enumerate(names, 1)} if names == NAMES else {"cat": 8, "dog": 12}
    for stem, objects in scenes(root / "JPEGImages", count + val):
        rows = "".join(voc_object(names[kind], x0 + 1, y0 + 1, x1, y1) for kind, (x0, y0, x1, y1), _ in objects)
        write(root / "Annotations" / f"{stem}.xml", f"<annotation>{rows}</annotation>")
        save(
            root / "SegmentationClass" / f"{stem}.png", sum(order[names[k]] * m for k, _, m in objects).astype(np.uint8)
        )
        save(root / "SegmentationObject" / f"{stem}.png", (objects[0][2] + 2 * objects[1][2]).astype(np.uint8))
    for split, seeds in (("train", range(count)), ("val", range(count, count + val))):
        if seeds:
            write(root / "ImageSets" / "Segmentation" / f"{split}.txt", "".join(f"im{seed}\n" for seed in seeds))
    return root


def coco(root, count=4, names=NAMES):
    document = {"images": [], "annotations": [], "categories": [{"id": 7 * k, "name": n} for k, n in enumerate(names)]}
    for position, (stem, objects) in enumerate(scenes(root / "images", count)):
        id = (1 << 60) + position
        document["images"].append({"id": id, "file_name": f"{stem}.png", "height": 64, "width": 96})
        for kind, (x0, y0, x1, y1), mask in objects:
            rle = coco_mask.encode(np.asfortranarray(mask))
            document["annotations"].append(
                {
                    "id": 3 * len(document["annotations"]),
                    "image_id": id,
                    "category_id": 7 * kind,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()},
                }
            )
    return write(root / "boxes.json", json.dumps(document))


def yolo(root, count=4):
    for stem, objects in scenes(root / "images" / "train", count):
        rows = [
            f"{k} {(a + c) / 192} {(b + d) / 128} {(c - a) / 96} {(d - b) / 64}\n" for k, (a, b, c, d), _ in objects
        ]
        write(root / "labels" / "train" / f"{stem}.txt", "".join(rows))
    return write(root / "data.yaml", f"train: images/train\nnames: [{', '.join(NAMES)}]\n")


def table(root, count=4):
    rows = [
        (f"{stem}.png", NAMES[k], *box) for stem, objects in scenes(root / "images", count) for k, box, _ in objects
    ]
    with (root / "boxes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("filename", "class", "xmin", "ymin", "xmax", "ymax"), *rows])
    return root / "boxes.csv"


def sbd(root, count=4, first=0):
    """Discs are cats, and squares are dogs."""
    for folder in ("cls", "inst"):
        (root / folder).mkdir(parents=True)
    for stem, objects in scenes(root / "img", count, first):
        classes = np.array([[(8, 12)[kind]] for kind, _, _ in objects], np.uint8)
        instances = (objects[0][2] + 2 * objects[1][2]).astype(np.uint8)
        savemat(root / "inst" / f"{stem}.mat", {"GTinst": {"Segmentation": instances, "Categories": classes}})
        savemat(
            root / "cls" / f"{stem}.mat", {"GTcls": {"Segmentation": np.append(0, classes).astype(np.uint8)[instances]}}
        )
    write(root / "train.txt", f"im{first}\n")
    write(root / "val.txt", "".join(f"im{seed}\n" for seed in range(first + 1, first + count)))
    return root


def bsds(root, count=2):
    (root / "groundTruth" / "train").mkdir(parents=True)
    for stem, objects in scenes(root / "images" / "train", count):
        regions = (1 + objects[0][2] + 2 * objects[1][2]).astype(np.uint16)
        edges = (regions != np.roll(regions, -1, 0)) | (regions != np.roll(regions, -1, 1))
        person = {"Segmentation": regions, "Boundaries": edges.astype(np.uint8)}
        savemat(root / "groundTruth" / "train" / f"{stem}.mat", {"groundTruth": np.array([[person, person]], object)})
    return root


def sam(folder):
    """A very small SAM with random weights."""
    import torch
    from transformers import SamConfig, SamModel

    torch.manual_seed(0)
    shared = {"hidden_size": 32, "image_size": 128}
    vision = {
        "output_channels": 32,
        "num_pos_feats": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "mlp_dim": 32,
    }
    config = SamConfig(
        vision_config=shared | vision | {"global_attn_indexes": [0], "initializer_range": 0.02},
        prompt_encoder_config=shared,
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 1},
    )
    SamModel(config).save_pretrained(folder)
    return folder


def command(*words):
    return [sys.executable, "-m", "boxseg", *map(str, words)]


def run(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, timeout=300, **options)


def as_options(settings):
    return [word for key, value in settings.items() for word in (f"--{key}", str(value))]


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def files(folder):
    """What a label folder tells its users."""
    return {p.relative_to(folder): p.read_bytes() for p in [*folder.glob("*.json"), *folder.glob("semantic/**/*.png")]}


def coco_panoptic(root, count=3):
    """Discs and squares are things. The left and the right half of the ground are stuff, and the top row is void."""
    categories = [{"id": 3 + k, "name": n, "isthing": int(k < 2)} for k, n in enumerate((*NAMES, "grass", "moss"))]
    document = {"images": [], "annotations": [], "categories": categories}
    for id, (stem, objects) in enumerate(scenes(root / "val2017", count), 10):
        ids = np.where(np.indices((64, 96))[1] < 48, 70000, 300)
        segments = [
            {"id": i, "category_id": c, "iscrowd": 0, "bbox": [0, 0, 96, 64]} for i, c in ((70000, 5), (300, 6))
        ]
        for kind, (x0, y0, x1, y1), mask in objects:
            ids[mask] = 255 + kind
            segments.append(
                {"id": 255 + kind, "category_id": 3 + kind, "iscrowd": 0, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            )
        ids[0] = 0
        save(root / f"annotations/panoptic_val2017/{stem}.png", (ids[..., None] >> [0, 8, 16] & 255).astype(np.uint8))
        document["images"].append({"id": id, "file_name": f"{stem}.png", "height": 64, "width": 96})
        document["annotations"].append({"image_id": id, "file_name": f"{stem}.png", "segments_info": segments})
    return write(root / "annotations/panoptic_val2017.json", json.dumps(document))


def nyu(root, count=3):
    """Discs are televisions, and squares sofas, before a wall. The last image is the test split."""
    import h5py

    root.mkdir(parents=True, exist_ok=True)
    made = [scene(seed) for seed in range(count)]
    labels = np.array([1 + sum((1 + kind) * mask for kind, _, mask in objects) for _, objects in made], np.uint16)
    with h5py.File(root / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        file["images"] = np.array([image.T for image, _ in made])
        file["labels"], file["instances"] = labels.transpose(0, 2, 1), np.ones((count, 96, 64), np.uint8)
        texts = [
            file.create_dataset(f"#refs#/{name}", data=np.array([[ord(c)] for c in name], np.uint16)).ref
            for name in ("wall", "television", "sofa")
        ]
        file.create_dataset("names", data=np.array([texts]), dtype=h5py.ref_dtype)
    savemat(root / "splits.mat", {"trainNdxs": np.arange(1, count)[:, None], "testNdxs": [[count]]})
    return root / "nyu_depth_v2_labeled.mat"


def detections(path, seeds, image_id=lambda seed: f"im{seed}.png", category=lambda kind: {"category_id": kind + 1}):
    """COCO results with the true boxes of those scenes."""
    rows = [
        {"image_id": image_id(seed), **category(kind), "bbox": [x0, y0, x1 - x0, y1 - y0], "score": 0.9 - 0.1 * kind}
        for seed in seeds
        for kind, (x0, y0, x1, y1), _ in scene(seed)[1]
    ]
    return write(path, json.dumps(rows))


def with_each_value_replaced(text, junk):
    """Each text in which `junk` stands for one string, number or flat list."""
    return (
        text[: found.start()] + junk + text[found.end() :] for found in re.finditer(r'"[^"]*"|\[[^][]*]|[\d.]+', text)
    )
