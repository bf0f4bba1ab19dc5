"""What training for classes and for instances share: the network, its start, and each round's labels."""

from abc import abstractmethod
from dataclasses import replace
from functools import reduce
from pathlib import Path

from boxseg.datamodules.truth import has_truth
from boxseg.engine.data import log
from boxseg.engine.labelling import label_dataset
from boxseg.engine.relabelling import Relabelling
from boxseg.engine.task import Job, Task
from boxseg.io.private_paths import last_name
from boxseg.labelgen.registry import create_generator
from boxseg.models.model_file import ModelCard, load_model
from boxseg.models.networks.segmenter import Segmenter
from boxseg.store.label_folder import LabelFolder
from boxseg.store.run_folder import VALIDATION_LABELS
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import ClassMap, Sample


class SegmenterTask(Task):
    def __init__(self, job: Job, init: Path | None) -> None:
        super().__init__(job, init)
        recipe, datasets = job.recipe, job.training
        self.check_masks(self.has_truth)
        self.classes = reduce(ClassMap.union, (dataset.classes for dataset in datasets))
        self.network = self._adopted(init) if init else Segmenter.for_task(recipe.task, recipe.model, len(self.classes))
        self._start = {key: value.clone() for key, value in self.network.state_dict().items()}
        blueprint = self.network.body.blueprint
        network = replace(recipe.model, encoder=last_name(recipe.model.encoder))  # people share model files
        self.description = ModelCard(
            recipe.task, self.classes, network, blueprint, recipe.predict, recipe.crf
        ).describe()

    def has_truth(self, sample: Sample) -> bool:
        return has_truth(sample)

    def _adopted(self, source: Path) -> Segmenter:
        """A network with another model's weights. A classifier's rows are matched by class name."""
        recipe = self.job.recipe
        description, weights = load_model(source, recipe.task)
        start = ModelCard.described_by(description)
        found = start.network.architecture, last_name(start.network.encoder)
        if found != (recipe.model.architecture, last_name(recipe.model.encoder)):
            raise BoxsegError(f"{source}: is {' on '.join(found)}, unlike the recipe's network; use the same --config")
        network = Segmenter.for_task(recipe.task, recipe.model, len(self.classes), start.blueprint)
        table = start.classes.indices_in(self.classes)[: len(start.classes)]
        heads = tuple(f"body.{name}." for name in network.body.classifiers if recipe.task == "semantic")
        for key, value in network.state_dict().items():
            other = weights.get(key)
            if other is not None and key.startswith(heads) and other.shape[1:] == value.shape[1:]:
                rows, other_rows = value.unflatten(0, (len(self.classes), -1)), other.unflatten(0, (len(table), -1))
                rows[table[table >= 0]] = other_rows[table >= 0]
            elif other is not None and other.shape == value.shape:
                value.copy_(other)
            else:
                raise BoxsegError(f"{source}: is another network than the recipe's (see {key}); use the same --config")
        return network

    def start_round(self, number: int) -> None:
        """Give the network the weights that a round starts from."""
        job = self.job
        warm = number > 1 and job.recipe.warm_start
        self.network.load_state_dict(load_model(job.run.round(number - 1), job.recipe.task)[1] if warm else self._start)
        self.network.train()

    def labels(self, number: int, position: int) -> LabelFolder | None:
        """A round's labels for one of the training sets; None if all of its images train on true masks."""
        if number == 1 or self.is_supervised(position):
            return self.first_labels(position)
        return self.relabel(number, position)

    def relabelling(self, number: int, position: int, second_opinion: LabelFolder | None) -> Relabelling:
        job = self.job
        return Relabelling(
            number=number,
            dataset=job.training[position],
            model=job.run.round(number - 1),
            first=job.first_labels(position),
            second_opinion=second_opinion,
            out=job.label_path(number, position),
            clean_up=job.recipe.clean_up,
            crf=job.recipe.crf,
            team=job.team,
            device=job.device,
            seed=job.seed,
        )

    @abstractmethod
    def relabel(self, number: int, position: int) -> LabelFolder:
        """The labels of a later round, from the model of the round before."""

    def validation_labels(self) -> LabelFolder | None:
        """The labels that pick checkpoints. One method makes them for the whole run, so that rounds compare."""
        job, dataset = self.job, self.job.validation
        if not dataset or not any(sample.objects for sample in dataset.samples):
            log.warning("there is no validation box, so the last checkpoint of the last round is the model")
            return None
        out = job.run.path / VALIDATION_LABELS
        label_dataset(dataset, out, create_generator(job.recipe.validation_labels, device=job.device), job.team)
        return LabelFolder(out)
