"""`boxseg label`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike
from boxseg.core.label_writer import Provenance
from boxseg.core.masks import BoxMask, ClassImage, compose
from boxseg.core.records import Dataset, Pixels, Sample
from boxseg.labelgen.base import Options, Scene
from boxseg.labelgen.registry import create_generator, members
from boxseg.workflows.data import load_dataset
from boxseg.workflows.folder_job import Summary, fill_folder
from boxseg.workflows.team import Team, join_team, on_devices

_USED_BY = {
    "model": {"sam"},
    "proposals": {"mcg", "mg+"},
    "leaves": {"mcg", "mg+"},
    "boundaries": {"grabcut+", "grabcut+i", "mcg", "mg+"},
}


@on_devices
def label(
    data: PathLike,
    out: PathLike,
    *,
    method: str = "grabcut+",
    split: str | None = None,
    images: PathLike | None = None,
    model: PathLike | None = None,
    boundaries: PathLike | None = None,
    proposals: PathLike | None = None,
    leaves: str = "watershed",
    plain: bool = False,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
) -> Summary:
    """Write a mask for every box of `data` to the label folder `out`. A second call does only what is missing."""
    team = join_team(device)
    options = Options(device, seed, plain, boundaries, model, proposals, leaves)
    for option, users in _USED_BY.items():
        if getattr(options, option) != getattr(Options(), option) and not users & set(members(method)):
            raise BoxsegError(f"--{option} is for {', '.join(sorted(users))}; {method} would not use it")
    return label_dataset(load_dataset(data, split, images), Path(out), method, options, team)


def label_dataset(dataset: Dataset, out: Path, method: str, options: Options, team: Team) -> Summary:
    dataset.require_boxes()
    generator = create_generator(method, options)

    def produce(items: Sequence[tuple[Sample, Pixels]]) -> Iterator[tuple[ClassImage, list[BoxMask]]]:
        scenes = [Scene(image, sample.corners, sample.name) for sample, image in items]
        for (sample, _), masks in zip(items, generator(scenes), strict=True):
            yield compose(sample, masks, dataset.classes), masks

    provenance = Provenance(method, generator.settings(), options.seed, generator.weights())
    return fill_folder(dataset, out, provenance, produce, team, generator.batch, generator.inputs)
