"""The four kinds of model that `train` makes, and how a recipe becomes the network and the module of each."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from boxseg.datamodules.boundary import BoundaryCrops, BoundaryImages
from boxseg.datamodules.box_to_mask import BoxCrops, BoxInstances
from boxseg.datamodules.examples import Examples, TrainingExamples
from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.prompted import PromptedCrops, PromptedInstances
from boxseg.datamodules.semantic import SemanticCrops, SemanticImages, class_weights
from boxseg.engine.components import component, factory
from boxseg.engine.relabelling import Relabelling, relabel_classes, relabel_objects
from boxseg.models.boundary_module import BoundaryModule
from boxseg.models.box_to_mask_module import BoxToMaskModule
from boxseg.models.model_file import load_model
from boxseg.models.networks.boundary_net import BoundaryNet
from boxseg.models.networks.prompted import new_network, restore_network
from boxseg.models.networks.segmenter import Segmenter, freeze_parts
from boxseg.models.optimisation import Optimisation
from boxseg.models.prompted_file import SHIPPED, PromptedCard, PromptedModel, shipped_path
from boxseg.models.prompted_module import PromptedModule
from boxseg.models.restoring import fine_tunable
from boxseg.models.segmenter_module import SegmenterModule
from boxseg.models.semantic_module import SemanticModule
from boxseg.models.task_module import TaskModule
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import ClassMap


@dataclass(frozen=True, kw_only=True)
class Task:
    training_examples: type[TrainingExamples]
    validation_examples: type[Examples]
    per_object: bool
    """Whether an example is one object, and not one image."""
    start_network: Callable[[Recipe, ClassMap, Path | None], nn.Module]
    """Makes the network that round 1 starts from, with the weights of a model if one is given."""
    relabel: Callable[[Relabelling], LabelFolder] | None = None
    """Without it, `train` has one round and no validation: labels from boxes would only reward staying the same."""


def _segmenter(recipe: Recipe, classes: ClassMap, init: Path | None) -> nn.Module:
    custom = deepcopy(component(recipe.network, "network"))  # the user's object is left as it is
    if init:
        network = fine_tunable(init, recipe.task, recipe.model, classes, custom)
    else:
        network = Segmenter.for_task(recipe.task, recipe.model, len(classes), custom=custom)
    if network.is_custom:
        _try_out(network, channels=4 if recipe.task == "instance" else 3)
    return network


def _try_out(network: Segmenter, channels: int) -> None:
    """Run the user's network on a blank image, so that a wrong shape is reported before the labelling."""
    side = network.settings.image_size
    try:
        with torch.no_grad():
            deepcopy(network).eval().coarse(torch.zeros(1, side, side, channels))
    except RuntimeError as error:
        name = type(network.body).__name__
        raise BoxsegError(
            f"{name} must take images of the shape (batch, {channels}, height, width): {error}"
        ) from error


def _prompted_network(recipe: Recipe, classes: ClassMap, init: Path | None) -> nn.Module:
    settings = recipe.model
    name = PromptedCard(settings.architecture, settings.image_size).architecture
    if init or (settings.pretrained and settings.encoder == SHIPPED):
        network = restore_network(PromptedModel.read(init or shipped_path(name), name))
    else:
        network = new_network(name)
        if settings.pretrained:
            network.load_pretrained(settings.encoder)
    freeze_parts(network.encoder, settings.frozen)
    return network


def _boundary_network(recipe: Recipe, classes: ClassMap, init: Path | None) -> nn.Module:
    network = BoundaryNet()
    if init:
        network.load_state_dict(load_model(init, "boundary")[1])
    elif recipe.model.pretrained:
        network.trunk.load_pretrained(recipe.model.encoder)
    return network


TASKS = {
    "semantic": Task(
        training_examples=SemanticCrops,
        validation_examples=SemanticImages,
        per_object=False,
        start_network=_segmenter,
        relabel=relabel_classes,
    ),
    "instance": Task(
        training_examples=BoxCrops,
        validation_examples=BoxInstances,
        per_object=True,
        start_network=_segmenter,
        relabel=relabel_objects,
    ),
    "prompted": Task(
        training_examples=PromptedCrops,
        validation_examples=PromptedInstances,
        per_object=True,
        start_network=_prompted_network,
    ),
    "boundary": Task(
        training_examples=BoundaryCrops,
        validation_examples=BoundaryImages,
        per_object=False,
        start_network=_boundary_network,
    ),
}


def task_of(recipe: Recipe) -> Task:
    """The recipe's task, if it can do what the recipe asks for."""
    task = TASKS[recipe.task]
    name = "a boundary network" if recipe.task == "boundary" else recipe.model.architecture
    if not task.relabel and recipe.rounds != 1:
        raise BoxsegError(f"{name} trains in one round")
    if not task.relabel and recipe.network is not None:
        raise BoxsegError(f"the task {recipe.task} takes no `network`, since `label` could not use the result")
    return task


def new_module(recipe: Recipe, network: Any, classes: ClassMap, sets: Sequence[LabelledImages]) -> TaskModule:
    """The module that trains `network` as the recipe says. The class weights come from the boxes of `sets`."""
    optimiser = recipe.optimiser
    own = {"class_path": optimiser.class_path, "init_args": optimiser.init_args}
    shared = {
        "loss": deepcopy(component(recipe.loss, "loss")),
        "optimiser": Optimisation(optimiser, factory(own, "optimiser") if optimiser.class_path else None),
    }
    module: TaskModule
    match recipe.task:
        case "semantic":
            weights = class_weights(sets, classes, recipe.data.balance)
            module = SemanticModule(network, classes, class_weights=weights, **shared)
        case "instance":
            module = BoxToMaskModule(network, classes, **shared)
        case "prompted":
            module = PromptedModule(network, image_size=recipe.model.image_size, **shared)
        case "boundary":
            module = BoundaryModule(network, **shared)
    if isinstance(module, SegmenterModule):
        module.predict_settings, module.crf_settings = recipe.predict, recipe.crf
    return module
