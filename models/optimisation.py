"""The optimiser and the learning-rate schedule that all LightningModules share."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.optim import Optimizer

from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import OptimiserSettings

OptimiserFactory = Callable[[Any], Optimizer]
"""Makes an optimiser for groups of parameters, as `torch.optim.RMSprop` does."""
_DECAY_POWER = 0.9  # DeepLab's "poly" schedule
_PRETRAINED_SHARE = 0.1  # of the learning rate, for pretrained weights


def rate_factor(step: int, steps: float, settings: OptimiserSettings) -> float:
    """The share of the peak learning rate at `step`. A run of unknown length has no warm-up and no smooth decay."""
    rise = 1.0 if math.isinf(steps) else (step + 1) / max(1.0, settings.warmup * steps)
    if settings.drop_every:
        return float(min(rise, 0.1 ** (step // settings.drop_every)))
    return float(min(rise, max(0.0, 1 - step / steps) ** _DECAY_POWER))


def _own_rate(factory: OptimiserFactory) -> float:
    """The learning rate that the user's optimiser comes with. Making one also shows that its arguments are right."""
    try:
        return float(factory([nn.Parameter(torch.zeros(1, 1))]).defaults["lr"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BoxsegError(f"the optimiser cannot be made for a list of parameters: {error}") from error


def _given_rates(lr: float | None, encoder_lr: float | None) -> dict[str, Any]:
    """As Python's floats, since a checkpoint with numpy's could not be loaded."""
    return {key: float(rate) for key, rate in {"lr": lr, "encoder_lr": encoder_lr}.items() if rate is not None}


@dataclass(frozen=True)
class Optimisation:
    """The optimiser's settings, with the user's own optimiser if there is one."""

    settings: OptimiserSettings
    factory: OptimiserFactory | None = None

    @classmethod
    def of(cls, choice: "OptimiserChoice", lr: float | None, encoder_lr: float | None, pretrained: bool) -> Self:
        """From a module's arguments. Nothing is imported by name here, since they may come from a checkpoint."""
        factory, values = None, dict[str, Any]()
        if isinstance(choice, Optimisation):
            factory, values = choice.factory, choice.hyperparameters()
        elif isinstance(choice, str):
            values = {"name": choice}
        elif isinstance(choice, Mapping):
            values = dict(choice)
        elif callable(choice):
            factory = choice
        else:
            raise BoxsegError(
                f"optimiser takes a name, or a class or function that makes one from parameters, not a "
                f"{type(choice).__name__}; for example functools.partial(torch.optim.SGD, momentum=0.9)"
            )
        if factory:
            values.setdefault("lr", _own_rate(factory))
        known = cls(OptimiserSettings()).hyperparameters()
        if unknown := values.keys() - known.keys():
            raise BoxsegError(f"the optimiser has no setting {min(unknown)}; it has {', '.join(known)}")
        if values.get("name", "adamw") not in ("adamw", "sgd"):
            raise BoxsegError(f"optimiser must be adamw, sgd or a class such as torch.optim.Adam, not {choice!r}")
        values |= _given_rates(lr, encoder_lr)
        values.setdefault("encoder_lr", values.get("lr", known["lr"]) * (_PRETRAINED_SHARE if pretrained else 1))
        return cls(OptimiserSettings(**values), factory)

    def hyperparameters(self) -> dict[str, Any]:
        """The settings as plain values, which name no code."""
        return {key: value for key, value in asdict(self.settings).items() if key not in ("class_path", "init_args")}

    def at_rates(self, lr: float | None, encoder_lr: float | None) -> Self:
        return replace(self, settings=replace(self.settings, **_given_rates(lr, encoder_lr)))

    def configure(
        self, parameters: Iterable[Tensor], pretrained: set[Tensor], steps: float, fused: bool = False
    ) -> OptimizerLRSchedulerConfig:
        """The value of `configure_optimizers` for a run of `steps` steps, which may be infinite."""
        settings = self.settings
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        groups = [
            {"params": [p for p in trained if p not in pretrained], "lr": settings.lr},
            {"params": [p for p in trained if p in pretrained], "lr": settings.encoder_lr},
        ]
        if self.factory:
            optimiser = self.factory(groups)
        elif settings.name == "sgd":
            optimiser = torch.optim.SGD(groups, momentum=0.9, weight_decay=settings.weight_decay)
        else:
            optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=fused or None)
        factor = partial(rate_factor, steps=steps, settings=settings)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


OptimiserChoice = str | OptimiserFactory | Mapping[str, Any] | Optimisation
