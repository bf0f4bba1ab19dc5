"""The settings of `panoptic`. Areas and lengths are in pixels of the image scaled to 640×480's area."""

import math
from dataclasses import astuple, dataclass, field
from typing import Literal

from boxseg.structures.errors import BoxsegError


@dataclass(frozen=True)
class EnergySettings:
    """The weights of the energy's terms (Pham et al., section 4). The recipe `paper` has the printed ones."""

    outer: float = 0.07
    """Eq. 6, 1/σ_ex²: the weight of the weakest contour round an unknown region, for each of its pixels."""
    inner: float = 0.02
    """Eq. 6, 1/σ_in²: the weight of the strongest contour within an unknown region, for each of its pixels."""
    box: float = 1.0
    """Eq. 7: the weight of the box's overlap and score."""
    spread: float = 0.5
    """Eq. 7: the weight of the pixels' distances from the box's centre."""
    alpha: float = 1.0
    """Eq. 7: σ is the box's side to this power."""
    mask: float = 0.9
    """Eq. 8: the weight of a detection's mask."""
    region: float = 3000.0
    """Eq. 9, γ: the cost of each region. A lower one gives more and smaller segments."""
    size: float = 0.7
    """Eq. 9: the weight of the area to the power 0.9."""
    compactness: float = -100.0
    """Eq. 9: the weight of the share of its hull that a region fills. Below 0, it favours compact regions."""
    unknown: float = 0.14
    """The cost of each pixel that no detection explains."""
    cut: float = 45.0
    """The cost of each pixel of outline, times the amount by which the contour there is weaker than `edge`."""
    edge: float = 0.85
    """The strength of contour, from 0 to 1, from which an outline costs nothing."""
    coherence: float = 1.0
    """The cost of each pixel, times log(1 + the variance of the region's features / `noise`)."""
    noise: float = 2.7
    """The variance of features that a coherent region may have; see `coherence`."""
    colour: float = 0.75
    """The weight of colour among the features, beside the boundary network's embedding."""
    context: float = 0.55
    """The weight of the network's deep features among the features."""
    place: float = 0.3
    """The weight of the position in the image among the features."""
    claim: float = 5.0
    """The gain for each pixel of a detection, times the amount by which overlap × score exceeds `doubt`."""
    doubt: float = 0.25
    """The overlap × score below which a detection gains nothing from `claim`."""
    least: float = 2500.0
    """Pixels added to a detection's in `claim`, so that a tiny object is worth a region."""
    least_score: float = 0.5
    """Scores are raised so that `--min-score` counts as this much; a detection far below it is always rejected."""

    def __post_init__(self) -> None:
        if self.noise <= 0 or not all(map(math.isfinite, astuple(self))):
            raise BoxsegError("the energy's settings must be finite, and energy.noise above 0")


@dataclass(frozen=True)
class SearchSettings:
    """The simulated annealing (Pham et al., section 5)."""

    steps: int = 3000
    """Moves that each chain tries."""
    chains: int = 2
    """Independent searches for each image; the best state of any is kept."""
    temperature: float = 1500.0
    """The temperature at the first step, in units of the energy."""
    cooling: float = 0.998
    """The factor by which the temperature falls after each step."""
    start: float = 0.72
    """The threshold of the hierarchy that the search starts from."""
    leaves: int = 250
    """The most leaves, or smallest regions, that the hierarchy has before they are cut along the masks."""

    def __post_init__(self) -> None:
        if not (0 <= self.steps <= 1_000_000 and 1 <= self.chains <= 64 and 1 <= self.leaves <= 20_000):
            raise BoxsegError("search.steps may be 0 to 1,000,000, search.chains 1 to 64 and search.leaves 1 to 20,000")
        if self.temperature < 0 or not 0 < self.cooling <= 1:
            raise BoxsegError("search.temperature must be 0 or more, and search.cooling above 0 and at most 1")


@dataclass(frozen=True)
class PanopticRecipe:
    """All settings of `panoptic`."""

    method: Literal["anneal", "threshold", "paste"] = "anneal"
    """The search, or one of the two baselines."""
    masks_from: str | None = None
    """A labelling method or `none`. By default, detections keep their own masks, and the others get box-sam's."""
    detections: str | None = None
    """A file of detections, `input` or `none`."""
    detector: str | None = None
    """The detector that runs where there are no `detections`."""
    known: str | None = None
    """The known classes: `voc`, `coco`, names joined by commas, or a file of names."""
    threshold: float = 0.78
    """The level at which the baselines cut the hierarchy, from 0 to 1."""
    energy: EnergySettings = field(default_factory=EnergySettings)
    search: SearchSettings = field(default_factory=SearchSettings)
