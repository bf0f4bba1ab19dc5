"""The labels of a later round, made by the model of the round before (Khoreva et al., section 3.1)."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from boxseg.engine.folder_job import fill_folder
from boxseg.engine.team import Team
from boxseg.inference.semantic import SemanticPredictor
from boxseg.labelgen.clean_up import relabel, settled
from boxseg.labelgen.registry import create_generator
from boxseg.store.label_folder import LabelFolder
from boxseg.store.label_writer import Provenance
from boxseg.store.layout import semantic_path
from boxseg.store.objects import read_mask
from boxseg.store.results import Result
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import pair_boxes
from boxseg.structures.recipe import CleanUpSettings, CrfSettings
from boxseg.structures.records import Dataset, Sample
from boxseg.structures.scene import Scene


@dataclass(frozen=True, kw_only=True)
class Relabelling:
    """What it takes to make one round's labels for one training set."""

    number: int
    """The round that will train on the labels, from 2."""
    dataset: Dataset
    model: Path
    """The model of the round before."""
    network: nn.Module | None
    """The user's own network, if that model has one."""
    first: LabelFolder
    """The labels of round 1."""
    second_opinion: LabelFolder | None
    """GrabCut+'s labels, where the first ones are SAM's. Only `relabel_classes` uses them."""
    out: Path
    clean_up: CleanUpSettings
    crf: CrfSettings
    team: Team
    device: str | None
    seed: int


def _own(folder: LabelFolder, sample: Sample) -> Sample:
    if found := folder.find(sample):
        return found
    raise BoxsegError(f"{folder.path}: has no mask for {sample.path}")


def _with_edited_boxes(dataset: Dataset, first: LabelFolder) -> Dataset:
    """An image that a person has edited has the boxes that the edits left. One of a foreign class is a crowd."""
    table = first.classes.indices_in(dataset.classes).tolist()

    def edited(sample: Sample) -> Sample:
        own = first.find(sample) if first.edited_images else None
        if not own or own.name not in first.edited_images:
            return sample
        boxes = [
            replace(box, label=max(table[box.label], 1), crowd=box.crowd or table[box.label] < 0) for box in own.boxes
        ]
        return replace(sample, boxes=tuple(boxes))

    return replace(dataset, samples=tuple(map(edited, dataset.samples)))


def relabel_classes(job: Relabelling) -> LabelFolder:
    """Label the images with a semantic model, and clean its output up with the boxes and the first labels."""
    dataset = _with_edited_boxes(job.dataset, job.first)
    predictor = SemanticPredictor(job.model, job.device, network=job.network)
    own_classes = dataset.classes.indices_in(predictor.model.classes)[: len(dataset.classes)]
    first = {sample.name: _own(job.first, sample) for sample in dataset.samples}

    def class_map(folder: LabelFolder, sample: Sample) -> NDArray[np.int32]:
        return folder.classes.indices_in(dataset.classes).take(folder.semantic(_own(folder, sample)))

    def produce(scenes: Sequence[Scene]) -> Iterator[Result]:
        for scene, scores in zip(scenes, predictor.scores([scene.image for scene in scenes]), strict=True):
            sample, image = scene.sample, scene.image
            own = first[sample.name]
            labels, reviewed = class_map(job.first, sample), job.first.reviewed_pixels(own)
            if job.second_opinion:
                agreed = settled(labels, class_map(job.second_opinion, sample), scores[own_classes])
                labels = agreed if reviewed is None else np.where(reviewed, labels, agreed)
            semantic, masks = relabel(
                sample,
                image,
                scores=scores[own_classes],
                first=labels,
                classes=dataset.classes,
                settings=job.clean_up,
                crf=job.crf,
                rated=own.objects,
                reviewed=reviewed,
            )
            yield Result(semantic, masks)

    def inputs(name: str) -> list[Path]:
        return [semantic_path(job.first.path, first[name].name)]

    settings = {"clean_up": asdict(job.clean_up), "crf": asdict(job.crf)}
    provenance = Provenance(f"round {job.number}", settings, job.seed, predictor.fingerprint)
    fill_folder(
        dataset,
        job.out,
        provenance=provenance,
        produce=produce,
        team=job.team,
        batch=predictor.batches.size,
        inputs=inputs,
    )
    return LabelFolder(job.out)


def relabel_objects(job: Relabelling) -> LabelFolder:
    """Label the boxes with a box-to-mask model.

    Masks never leave their boxes, so of the paper's clean-up only the reset of small segments applies.
    A mask that a person has accepted or corrected stays as it is.
    """
    dataset = _with_edited_boxes(job.dataset, job.first)
    generator = create_generator("box-net", {"model": job.model, "network": job.network}, device=job.device)

    def produce(scenes: Sequence[Scene]) -> Iterator[Result]:
        for scene, masks in zip(scenes, generator(scenes), strict=True):
            sample = scene.sample
            if own := job.first.find(sample):
                for k, match in pair_boxes(sample.corners, own.corners).items():
                    earlier = read_mask(own, own.objects[match])
                    is_small = masks[k].foreground.mean() < job.clean_up.min_area and earlier.window == masks[k].window
                    if is_small or own.objects[match].state != "generated":
                        masks[k] = earlier
            yield Result(masks=masks)

    settings = {"min_area": job.clean_up.min_area}
    provenance = Provenance(f"round {job.number}", settings, job.seed, generator.fingerprint())
    fill_folder(dataset, job.out, provenance=provenance, produce=produce, team=job.team, batch=generator.batch)
    return LabelFolder(job.out)
