"""Training in rounds: label, train, relabel with the model, and train again (Khoreva et al., section 3.1)."""

import shutil
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import pytorch_lightning as pl

from boxseg.engine.components import component
from boxseg.engine.data import log
from boxseg.engine.fitting import Fitted, RoundTrainer, lightning_contained
from boxseg.engine.round_labels import RoundLabels
from boxseg.engine.run_record import begin_run
from boxseg.engine.splits import Selection
from boxseg.engine.tasks import new_module, task_of
from boxseg.engine.team import join_team, on_devices
from boxseg.engine.tracking import RunWandbLogger
from boxseg.engine.trained import Trained, best_round, in_words
from boxseg.engine.training_data import read_training_data
from boxseg.io.files import claim, write_bytes
from boxseg.models.memo import remembering
from boxseg.models.model_file import FILE_NAME, load_model, read_model, save_model
from boxseg.models.task_module import TaskModule
from boxseg.ops.crf import require_backend
from boxseg.ops.devices import resolve_device
from boxseg.store.run_folder import RunFolder
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import Recipe

_SEEDS_APART = 1000  # between two rounds; each rank adds its number


@dataclass(frozen=True, kw_only=True)
class Request:
    """What `train` was asked for. Every rank gets a copy."""

    selection: Selection
    recipe: Recipe
    out: Path
    init: Path | None
    """A model to start from."""
    device: str | None
    seed: int


@on_devices
def train_in_rounds(request: Request, *, devices: int) -> Trained:
    """Run the rounds that the folder `request.out` still lacks. Each of the `devices` runs this function."""
    with lightning_contained():
        return Rounds(request).run()


class Rounds:
    """One training run. Making it reads and checks all that can be checked before any long work."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.recipe = recipe = request.recipe
        self.task = task_of(recipe)
        self.team = join_team(request.device)
        self.folder = RunFolder(request.out)
        self.wandb: RunWandbLogger | None = None
        if recipe.task == "prompted" and (request.selection.val_split or request.selection.val_data):
            name = recipe.model.architecture
            raise BoxsegError(f"{name} trains without validation; score it with `evaluate` afterwards")
        require_backend(recipe.crf)
        self.trainer = RoundTrainer(recipe, self.folder, self.team, resolve_device(request.device))
        self.data = data = read_training_data(
            request.selection,
            recipe,
            seed=request.seed,
            team=self.team,
            run_record=self.team.on_rank_zero(lambda: self.folder.read() if self.folder.exists() else None),
            start_model=read_model(request.init, None)[0] if request.init else None,
        )
        transform = deepcopy(component(recipe.transform, "transform"))  # seeding would change the user's object
        self.examples = data.example_settings(recipe, transform, compact=True)
        images = sum(len(dataset.samples) for dataset in data.training)
        self.steps = self.trainer.step_count(data.count_objects() if self.task.per_object else images)
        pl.seed_everything(request.seed, verbose=False)
        self.start = self.task.start_network(recipe, data.classes, request.init)
        new_module(recipe, deepcopy(self.start), data.classes, data.with_given_labels())  # refuses a bad loss
        self.labels = RoundLabels(
            recipe=recipe,
            data=data,
            run=self.folder,
            team=self.team,
            device=request.device,
            seed=request.seed,
            custom_network=None if recipe.network is None else self.start.get_submodule("body"),
        )

    def run(self) -> Trained:
        with ExitStack() as stack:
            rounds = self._begin(stack)
            for number in range(len(rounds) + 1, self.recipe.rounds + 1):
                rounds.append(self._train_round(number))
                self.team.on_rank_zero(lambda: self._record(rounds))
                log.info("round %d: %s", number, in_words(rounds[-1]))
            chosen = best_round(rounds)
            self.team.on_rank_zero(lambda: self._finish(chosen))
        return Trained(self.folder.path, rounds, chosen, self.data.problems)

    def _train_round(self, number: int) -> dict[str, float]:
        """Label the images, fit a module to the labels, and keep its best weights. Returns their metrics."""
        training = self.task.training_examples(self.labels.of_round(number), self.examples)
        held_out = self.labels.validation
        validation = self.task.validation_examples([held_out], self.examples) if held_out else None
        module = self._module(number)
        fitted = self.trainer.fit(
            module,
            training,
            validation,
            number=number,
            steps=self.steps,
            seed=self.request.seed + _SEEDS_APART * (number - 1),
            loggers=[self.wandb] if self.wandb else [],
        )
        self.team.on_rank_zero(lambda: self._keep(number, module, fitted))
        return fitted.metrics

    def _module(self, number: int) -> TaskModule:
        """With the weights that the round starts from."""
        network = deepcopy(self.start)
        if number > 1 and self.recipe.warm_start:
            network.load_state_dict(load_model(self.folder.round(number - 1), self.recipe.task)[1])
        module = new_module(self.recipe, network, self.data.classes, self.labels.first)
        module.adopt(self.examples)
        return module

    def _begin(self, stack: ExitStack) -> list[dict[str, float]]:
        """Take the folder and open what lasts for all rounds. Returns the metrics of the rounds that are done."""
        request, recipe, team = self.request, self.recipe, self.team
        stack.enter_context(team.holding(claim(request.out, "run")))
        if not recipe.optimiser.encoder_lr:
            stack.enter_context(remembering())
        record = team.on_rank_zero(
            lambda: begin_run(self.folder, recipe, self.data, init=request.init, seed=request.seed, steps=self.steps)
        )
        if recipe.wandb.project:
            logger = RunWandbLogger(recipe, request.out, record["id"])
            stack.enter_context(team.holding(logger.running()))
            self.wandb = logger if team.rank == 0 else None
        return list(record["rounds"][: recipe.rounds])

    def _keep(self, number: int, module: TaskModule, fitted: Fitted) -> None:
        """Write the round's model file, and log what it scores and shows."""
        model = self.folder.round(number) / FILE_NAME
        save_model(model, module.description(), load_model(fitted.checkpoint, self.recipe.task)[1])
        if self.wandb:
            step = (number - 1) * self.steps + module.global_step - 1
            best = {f"best/{name}": value for name, value in fitted.metrics.items()}
            self.wandb.log_metrics({"round": number, **best}, step)
            if self.recipe.wandb.overlays and self.task.relabel:
                shown, network = self.data.validation or self.data.training[0], self.labels.custom_network
                self.wandb.log_overlays(model, shown, network=network, device=self.request.device, step=step)

    def _record(self, rounds: list[dict[str, float]]) -> None:
        """Mark the last round as done. Only it keeps its checkpoints."""
        shutil.rmtree(self.folder.checkpoints(len(rounds) - 1), ignore_errors=True)
        self.folder.update(rounds=rounds)

    def _finish(self, chosen: int) -> None:
        model = self.folder.path / FILE_NAME
        write_bytes(model, (self.folder.round(chosen) / FILE_NAME).read_bytes())
        self.folder.update(chosen=chosen)
        if self.wandb and self.recipe.wandb.artifact:
            self.wandb.log_model_file(model)
