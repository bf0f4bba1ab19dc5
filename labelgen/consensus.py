"""`A,B`: foreground where two methods agree, and the rest of the box ignore (Khoreva et al., section 3.2.2)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxseg.labelgen.base import Generator, Scene
from boxseg.structures.digests import digest
from boxseg.structures.masks import BoxMask


def agree(first: BoxMask, second: BoxMask) -> BoxMask:
    """The better of the two stands for the whole object. Its quality falls as far as they disagree."""
    both = first.foreground & second.foreground
    better = max(first, second, key=lambda mask: mask.quality or 0)
    overlap = np.count_nonzero(both) / (np.count_nonzero(first.foreground | second.foreground) or 1)
    return BoxMask(first.window, both, ~both, float((better.quality or 0) * overlap**0.25), better.whole)


class Consensus(Generator):
    def __init__(self, members: dict[str, Generator]) -> None:
        self.members = members
        self.first, self.second = members.values()
        super().__init__(self.first.options)
        self.batch = max(self.first.batch, self.second.batch)
        self.forkable = self.first.forkable and self.second.forkable

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        return [list(map(agree, *pair)) for pair in zip(self.first(scenes), self.second(scenes), strict=True)]

    def settings(self) -> dict[str, Any]:
        return {name: member.settings() for name, member in self.members.items()}

    def weights(self) -> str:
        return digest(self.first.weights(), self.second.weights())

    def inputs(self, name: str) -> list[Path]:
        return list(dict.fromkeys(self.first.inputs(name) + self.second.inputs(name)))
