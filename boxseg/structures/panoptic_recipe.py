"""The settings of `panoptic`. Areas and lengths are in pixels of the image scaled to 640×480's area."""

import math
from dataclasses import astuple, dataclass, field
from typing import Literal

from boxseg.structures.errors import BoxsegError


@dataclass(frozen=True)
class EnergySettings:
    """The weights of the energy's terms (Pham et al., section 4). The recipe `paper` has the printed ones."""

    outer: float = 0.07
    """Eq. 6, 1/σ_ex²: for each pixel of an unknown region, of the weakest contour round it."""
    inner: float = 0.02
    """Eq. 6, 1/σ_in²: the same of the strongest contour within it."""
    box: float = 1.0
    """Eq. 7, of the box's overlap and score."""
    spread: float = 0.5
    """Eq. 7, of the pixels' distances from the box's centre."""
    alpha: float = 1.0
    """Eq. 7: σ is the box's side to this power."""
    mask: float = 0.9
    """Eq. 8."""
    region: float = 3000.0
    """Eq. 9, γ."""
    size: float = 0.7
    """Eq. 9, of the area to the power 0.9."""
    compactness: float = -100.0
    """Eq. 9, of the share of its hull that a region fills. Below 0, it favours compact regions."""
    unknown: float = 0.14
    """For each pixel that no detection explains."""
    cut: float = 45.0
    """For each pixel of outline, times the amount by which the contour there is weaker than `edge`."""
    edge: float = 0.85
    coherence: float = 1.0
    """For each pixel, times log(1 + the variance of the region's features / `noise`)."""
    noise: float = 2.7
    colour: float = 0.75
    """Of colour among the features, beside the boundary network's embedding."""
    context: float = 0.55
    """The same of the network's deep features."""
    place: float = 0.3
    """The same of the position in the image."""
    claim: float = 5.0
    """The gain for each pixel of a detection, times the amount by which overlap × score exceeds `doubt`."""
    doubt: float = 0.25
    least: float = 2500.0
    """Pixels added to a detection's in `claim`, so that a tiny object is worth a region."""
    least_score: float = 0.5
    """Scores are raised so that `--min-score` counts as this much; a detection far below it is always rejected."""

    def __post_init__(self) -> None:
        if self.noise <= 0 or not all(map(math.isfinite, astuple(self))):
            raise BoxsegError("the energy's settings must be finite, and energy.noise above 0")


@dataclass(frozen=True)
class SearchSettings:
    steps: int = 3000
    chains: int = 2
    """Independent searches for each image; the best state of any is kept."""
    temperature: float = 1500.0
    """At the start."""
    cooling: float = 0.998
    """The factor after each step."""
    start: float = 0.72
    """The threshold of the hierarchy that the search starts from."""
    leaves: int = 250
    """The most that the hierarchy has before they are cut along the masks."""

    def __post_init__(self) -> None:
        if not (0 <= self.steps <= 1_000_000 and 1 <= self.chains <= 64 and 1 <= self.leaves <= 20_000):
            raise BoxsegError("search.steps may be 0 to 1,000,000, search.chains 1 to 64 and search.leaves 1 to 20,000")
        if self.temperature < 0 or not 0 < self.cooling <= 1:
            raise BoxsegError("search.temperature must be 0 or more, and search.cooling above 0 and at most 1")


@dataclass(frozen=True)
class PanopticRecipe:
    method: Literal["anneal", "threshold", "paste"] = "anneal"
    masks_from: str | None = None
    """A labelling method or `none`. By default, detections keep their own masks, and the others get box-sam's."""
    detections: str | None = None
    detector: str | None = None
    known: str | None = None
    threshold: float = 0.78
    """Of the hierarchy, for the baselines."""
    energy: EnergySettings = field(default_factory=EnergySettings)
    search: SearchSettings = field(default_factory=SearchSettings)
