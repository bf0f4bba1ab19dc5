"""`boxseg predict`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from boxseg.engine.data import going_on_in, load_dataset
from boxseg.engine.detections import BoxSource, load_boxed
from boxseg.engine.folder_job import Summary, fill_folder
from boxseg.engine.labelling import fill_with_masks
from boxseg.engine.team import join_team, on_devices
from boxseg.inference.semantic import SemanticPredictor
from boxseg.io.files import PathLike
from boxseg.labelgen.base import Options
from boxseg.labelgen.box_net import BoxNet
from boxseg.labelgen.registry import create_generator, implied_method
from boxseg.models.model_file import read_model
from boxseg.store.label_writer import Provenance
from boxseg.store.results import Result
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Reading
from boxseg.structures.records import Pixels, Sample
from boxseg.structures.rendering import recorded_rendering


@on_devices
def predict(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    detections: PathLike | None = None,
    detector: PathLike | None = None,
    min_score: float | None = None,
    category_ids: PathLike | None = None,
    crf: bool | None = None,
    flip: bool | None = None,
    scales: Sequence[float] | None = None,
    tile: int | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
) -> Summary:
    """Write a model's masks for `data` (an image, a folder of them or a data set) to the label folder `out`.

    `model` is a run, a checkpoint or an export. An instance model segments `detections`, or what `detector` finds.
    `crf`, `flip`, `scales` and `tile` override the recipe's choices.
    """
    team, (description, _) = join_team(device), read_model(Path(model), None)
    task, reading = description["task"], Reading.of(format, columns, bands, levels, page)
    reading = team.on_rank_zero(lambda: going_on_in(out, reading.inheriting(recorded_rendering(description))))
    others: dict[str, object] = {"crf": crf or None, "scales": scales, "tile": tile}
    if task == "prompted":
        others["flip"] = flip or None
    elif task != "instance":
        others = {"detections": detections, "detector": detector, "min-score": min_score}
    if unused := [option for option, value in others.items() if value is not None]:
        raise BoxsegError(f"{model}: is a model for the task {task}, which does not use --{unused[0]}")
    if task in ("instance", "prompted"):
        options = Options(device, seed, model=model)
        generator = BoxNet(options, flip) if task == "instance" else create_generator(implied_method(options), options)
        classes = generator.predictor.model.classes if isinstance(generator, BoxNet) else None
        source = BoxSource(detections, detector, min_score, category_ids)
        boxed = load_boxed(data, split, images, source, device, fallback=classes, reading=reading)
        return fill_with_masks(boxed, Path(out), "predict", generator, team)

    dataset = load_dataset(data, split, images, boxes=False, reading=reading)
    predictor = SemanticPredictor(Path(model), device, crf, flip, scales, tile)

    def produce(items: Sequence[tuple[Sample, Pixels]]) -> Iterator[Result]:
        return map(Result, predictor.class_maps([image for _, image in items]))

    settings = predictor.changed | {"crf": predictor.crf and asdict(predictor.crf)}
    provenance = Provenance("predict", settings, seed, predictor.fingerprint)
    dataset = replace(dataset, classes=predictor.model.classes)
    return fill_folder(dataset, Path(out), provenance, produce, team, predictor.batches.size)
