"""`boxseg predict`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from boxseg.core.files import PathLike
from boxseg.core.label_writer import Provenance
from boxseg.core.masks import BoxMask, ClassImage
from boxseg.core.records import Pixels, Sample
from boxseg.inference.semantic import SemanticPredictor
from boxseg.workflows.data import load_dataset
from boxseg.workflows.folder_job import Summary, fill_folder
from boxseg.workflows.team import join_team, on_devices


@on_devices
def predict(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    crf: bool | None = None,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
) -> Summary:
    """Write the class map of each image of `data` (an image, a folder of them or a data set) to the label folder `out`.

    `model` is a run, a checkpoint or a model file. `crf` overrides the recipe's choice.
    """
    team = join_team(device)
    dataset = load_dataset(data, split, images, boxes=False)
    predictor = SemanticPredictor(Path(model), device, crf)

    def produce(items: Sequence[tuple[Sample, Pixels]]) -> Iterator[tuple[ClassImage, list[BoxMask]]]:
        return ((predictor(image), []) for _, image in items)

    provenance = Provenance("predict", {"crf": predictor.crf and asdict(predictor.crf)}, seed, predictor.fingerprint)
    return fill_folder(replace(dataset, classes=predictor.model.classes), Path(out), provenance, produce, team)
