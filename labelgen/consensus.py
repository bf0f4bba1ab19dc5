"""`A,B`: foreground where two methods agree, and the rest of the box ignore (Khoreva et al., section 3.2.2)."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxseg.labelgen.base import Generator
from boxseg.labelgen.checked import CheckedGenerator
from boxseg.structures.digests import digest
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene


def agree(first: BoxMask, second: BoxMask) -> BoxMask:
    """The better of the two stands for the whole object. Its quality falls as far as they disagree."""
    window = first.window.joined(second.window)  # a mask may reach beyond its box
    one, other = first.over(window), second.over(window)
    both = one & other
    overlap = np.count_nonzero(both) / (np.count_nonzero(one | other) or 1)
    better = max(first, second, key=lambda mask: mask.quality or 0)
    quality = float((better.quality or 0) * overlap**0.25)
    return BoxMask(window, both, unsure=~both, quality=quality, guess=BoxMask(better.window, better.whole).over(window))


class Consensus(Generator):
    """The pixels on which two generators agree."""

    unrecorded = ("first", "second")

    def __init__(self, first: CheckedGenerator, second: CheckedGenerator) -> None:
        self.members = [first, second]

    def setup(self, device: str | None, seed: int) -> None:
        self.members = [member.set_up(device, seed) for member in self.members]
        self.batch_size = max(member.batch for member in self.members)
        self.forkable = all(member.inner.forkable for member in self.members)

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        first, second = (member([replace(scene, shared={}) for scene in scenes]) for member in self.members)
        return [list(map(agree, *pair)) for pair in zip(first, second, strict=True)]

    def hub_models(self) -> list[str]:
        return [name for member in self.members for name in member.inner.hub_models()]

    def settings(self) -> dict[str, Any]:
        first, second = self.members
        second_name = f"second {second.name}" if second.name == first.name else second.name
        return {first.name: first.settings(), second_name: second.settings()}

    def fingerprint(self) -> str:
        return digest(*(member.fingerprint() for member in self.members))

    def inputs(self, name: str) -> list[Path]:
        return list(dict.fromkeys(path for member in self.members for path in member.inputs(name)))
