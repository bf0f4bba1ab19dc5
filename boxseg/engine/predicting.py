"""From a trained model and images to a label folder."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from torch import nn

from boxseg.engine.data import load_dataset
from boxseg.engine.detections import BoxSource, DataSource, load_boxed
from boxseg.engine.folder_job import Summary, fill_folder
from boxseg.engine.labelling import fill_with_masks
from boxseg.engine.team import join_team, on_devices
from boxseg.inference.semantic import SemanticPredictor
from boxseg.labelgen.box_net import BoxNet
from boxseg.labelgen.registry import create_generator, implied_method
from boxseg.models.model_file import read_model
from boxseg.models.restoring import require_network
from boxseg.store.label_writer import Provenance
from boxseg.store.results import Result
from boxseg.structures.errors import BoxsegError
from boxseg.structures.rendering import recorded_rendering
from boxseg.structures.scene import Scene


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """The user's changes to how a model's recipe predicts. None leaves a setting as it is."""

    crf: bool | None
    flip: bool | None
    scales: Sequence[float] | None
    tile: int | None


def _refuse_unused(model: Path, task: str, boxes: BoxSource, overrides: Overrides) -> None:
    """An option that the model's task would pass over is a mistake."""
    unused: dict[str, object]
    if task in ("instance", "prompted"):
        unused = {"crf": overrides.crf or None, "scales": overrides.scales, "tile": overrides.tile}
        unused["flip"] = (task == "prompted" and overrides.flip) or None
    else:
        unused = {"detections": boxes.detections, "detector": boxes.detector, "min-score": boxes.min_score}
    for option, value in unused.items():
        if value is not None:
            raise BoxsegError(f"{model}: is a model for the task {task}, which does not use --{option}")


@on_devices
def predict_source(
    model: Path,
    data: DataSource,
    out: Path,
    *,
    boxes: BoxSource,
    overrides: Overrides,
    network: nn.Module | None,
    device: str | None,
    devices: int,
    seed: int,
) -> Summary:
    """The job of `boxseg.predict`."""
    team = join_team(device)
    description, _ = read_model(model, None)
    task = description["task"]
    _refuse_unused(model, task, boxes, overrides)
    if task == "prompted":
        require_network(model, implied_method({"model": model}), network)
    as_trained = replace(data, reading=data.reading.inheriting(recorded_rendering(description)))
    data = team.on_rank_zero(lambda: as_trained.going_on_in(out))

    if task in ("instance", "prompted"):
        method = "box-net" if task == "instance" else implied_method({"model": model})
        options = {"model": model} | ({"flip": overrides.flip, "network": network} if task == "instance" else {})
        generator = create_generator(method, options, device=device, seed=seed)
        classes = generator.inner.predictor.model.classes if isinstance(generator.inner, BoxNet) else None
        boxed = load_boxed(data, boxes, device=device, fallback=classes)
        return fill_with_masks(boxed, out, replace(generator, name="predict"), team)

    dataset = load_dataset(data.path, data.split, data.images, boxes=False, reading=data.reading)
    predictor = SemanticPredictor(model, device, network=network, **asdict(overrides))

    def produce(scenes: Sequence[Scene]) -> Iterator[Result]:
        return map(Result, predictor.class_maps([scene.image for scene in scenes]))

    settings = predictor.changed | {"crf": predictor.crf and asdict(predictor.crf)}
    return fill_folder(
        replace(dataset, classes=predictor.model.classes),
        out,
        provenance=Provenance("predict", settings, seed, predictor.fingerprint),
        produce=produce,
        team=team,
        batch=predictor.batches.size,
    )
