"""The commands and their options. Each option is a keyword argument of the function of the command's name."""

from typing import Any


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0", "yes", "no", "on", "off"):
        raise ValueError(text)
    return text.lower() in ("true", "1", "yes", "on")


def _share_or_file(text: str) -> float | str:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return text


def _numbers(text: str) -> list[float]:
    return [float(word) for word in text.split(",")]


def _whole_numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


_whole_numbers.__name__ = "list of whole numbers"
_boolean.__name__, _numbers.__name__ = "true/false", "list of numbers"  # argparse's messages name the type
_DATA = "a VOC or YOLO folder, a COCO .json, a .csv of boxes, an annotation tool's export, or another data set"

# A trailing ? or ... only tells variants of one name apart.
OPTIONS: dict[str, dict[str, Any]] = {
    "DATA": {"dest": "data", "help": _DATA},
    "DATA...": {"dest": "data", "nargs": "+", "help": f"{_DATA}; several are joined"},
    "INPUT": {"dest": "data", "help": "an image, a folder of images or a data set"},
    "MODEL": {"dest": "model", "help": "a run, a checkpoint or an export"},
    "DIR": {"dest": "folder", "help": "a label folder"},
    "--out": {"metavar": "DIR", "required": True, "help": "the folder to write"},
    "--out?": {"metavar": "DIR", "help": "the folder to write (default: demo-output)"},
    "--out??": {"metavar": "FILE", "help": "the page to write (default: DIR/report.html)"},
    "--split": {"metavar": "S", "help": "the split to use"},
    "--images": {"metavar": "DIR", "help": "where the images are, if not in the usual place"},
    "--format?": {"metavar": "F", "help": "the data's format, such as coco, voc or yolo (default: recognised)"},
    "--columns": {"metavar": "FIELDS", "help": "what the columns hold: file,x,y,w,h,class or class=species"},
    "--bands": {"metavar": "R,G,B", "type": _whole_numbers, "help": "the bands to show, from 1; one gives grey"},
    "--levels": {
        "metavar": "BLACK,WHITE",
        "type": _numbers,
        "help": "for images of more than 8 bits (default: measured)",
    },
    "--page": {"metavar": "N", "type": int, "help": "the page of a TIFF or the frame of a DICOM file, from 1"},
    "--device": {"help": "cpu, cuda, cuda:N or, for box-sam, mps (default: cuda if there is one)"},
    "--devices": {
        "metavar": "N",
        "type": int,
        "help": "the number of GPUs, or of CPU processes (default: 1)",
    },
    "--seed": {"type": int, "help": "default: 0"},
    "--method": {
        "metavar": "M",
        "help": "box-sam (default), box-sam-fast, sam, box-net, grabcut+, grabcut+i, grabcut, mcg, mg+, box, box-i, "
        "ellipse, or A,B for a consensus",
    },
    "--boundaries": {
        "metavar": "PATH",
        "help": "a boundary network's run or weights, or a folder of boundary maps",
    },
    "--model": {
        "help": "a run of box-sam, box-sam-fast or box-net; "
        "for sam, a name on the hub or a folder (default: facebook/sam2.1-hiera-tiny)"
    },
    "--proposals": {"metavar": "DIR", "help": "for mcg: precomputed MCG .mat files"},
    "--leaves": {
        "choices": ["watershed", "slic", "seeds"],
        "help": "for mcg: the hierarchy's smallest regions",
    },
    "--to": {"choices": ["coco", "yolo", "voc"], "required": True},
    "--polygons": {"action": "store_true", "help": "for coco: polygons instead of run-length codes"},
    "--leave-out": {"metavar": "FILE", "help": "the images to skip, one on each line, as the report saves them"},
    "--pictures": {"metavar": "N", "type": int, "help": "the most pictures on the page (default: 6000)"},
    "--plain": {"action": "store_true", "help": "the paper's method without boxseg's added terms"},
    "--config": {"metavar": "NAME_OR_FILE", "help": "the recipe, such as default or quick"},
    "--labels": {"metavar": "L", "help": "a method, a label folder or ground-truth"},
    "--rounds": {"metavar": "N", "type": int, "help": "rounds of training and relabelling"},
    "--wandb": {"metavar": "PROJECT", "help": "log to this Weights & Biases project"},
    "--val-split": {"metavar": "S", "help": "the validation split"},
    "--val-data": {"metavar": "DATA", "help": "the validation set, if it is another data set"},
    "--init": {"metavar": "MODEL", "help": "the starting weights"},
    "--true-masks": {
        "metavar": "LIST_OR_SHARE",
        "type": _share_or_file,
        "help": "the images that train on their masks",
    },
    "--unannotated": {"choices": ["negatives", "skip"], "help": "what images with no label file are"},
    "--crf": {
        "metavar": "BOOL",
        "type": _boolean,
        "help": "refine with the dense CRF (default: as the recipe says)",
    },
    "--flip": {
        "metavar": "BOOL",
        "type": _boolean,
        "help": "average with the mirrored image (default: as the recipe says)",
    },
    "--scales": {"metavar": "A,B", "type": _numbers, "help": "average over these zooms, such as 0.75,1,1.5"},
    "--tile": {"metavar": "PIXELS", "type": int, "help": "larger views are run in tiles (default: 1024)"},
    "--sample": {"metavar": "N", "type": int, "help": "only so many images, chosen by the seed"},
    "--detections": {"metavar": "FILE", "help": "COCO results; or `input` for the input's own boxes, or `none`"},
    "--detector": {
        "metavar": "NAME",
        "help": "a transformers detector by name or folder, such as facebook/detr-resnet-50, or maskrcnn",
    },
    "--min-score": {
        "metavar": "S",
        "type": float,
        "help": "drop detections below it (default: 0.5 for a detector; else 0, and 0.3 in panoptic)",
    },
    "--category-ids": {
        "metavar": "CLASSES",
        "help": "what the file's ids number: coco, coco80, voc, or names from 1 (default: the input's classes)",
    },
    "--format": {"choices": ["safetensors", "onnx", "pt2"], "help": "default: safetensors"},
    "--known": {"metavar": "CLASSES", "help": "voc, coco, names joined by commas, or a file of names"},
    "--masks-from": {
        "metavar": "M",
        "help": "the method that turns boxes into masks first (default: box-sam), or none",
    },
    "--method?": {
        "choices": ["anneal", "threshold", "paste"],
        "help": "the search (default), or one of the two baselines",
    },
    "--config?": {"metavar": "NAME_OR_FILE", "help": "the settings, such as default or paper"},
    "--animate": {"metavar": "IMAGE", "help": "also write search.gif, the search for the image of this name"},
    "--json": {"action": "store_true", "help": "print JSON"},
}

_SELECT, _COMPUTE = "--split --images --format? --columns", "--device --devices --seed"
_READ = f"{_SELECT} --bands --levels --page"
_DETECT = "--detections --detector --min-score --category-ids"
COMMANDS = {
    "demo": ("run the whole pipeline on a few bundled photos", "--out? --device --devices --seed"),
    "check": ("list a data set's classes, counts and problems", f"DATA {_READ}"),
    "label": (
        "turn boxes into masks",
        f"DATA --out --method --model --proposals --leaves --boundaries --plain --sample {_DETECT} {_READ} {_COMPUTE}",
    ),
    "train": (
        "train a model; any setting of the recipe is an option too, such as --trainer.max_steps 100",
        "DATA... --out --config --labels --rounds --wandb --val-split --val-data --init --true-masks --unannotated "
        f"{_READ} {_COMPUTE}",
    ),
    "predict": (
        "write a trained model's masks",
        f"MODEL INPUT --out {_DETECT} --crf --flip --scales --tile {_READ} {_COMPUTE}",
    ),
    "panoptic": (
        "divide images into known objects and unknown segments; a setting is an option too: --search.steps 9000",
        f"INPUT --out {_DETECT} --known --masks-from --model --method? --config? --animate {_READ} {_COMPUTE}",
    ),
    "export": ("write a model that needs no training code", "MODEL --out --format"),
    "evaluate": ("score a label folder against true masks", f"DIR DATA --known --json {_SELECT}"),
    "report": ("write an HTML page for a label folder or a run", "DIR --out?? --pictures --images"),
    "convert": (
        "write a label folder as a data set for other tools",
        "DIR --to --out --polygons --leave-out --images --seed",
    ),
    "download": (
        "cache the weights that a recipe, a method or a detector needs",
        "--config --method --model --detector",
    ),
}
