"""The one notion of a split: its usual name, what it is for, and how a missing one is made."""

import re
from collections.abc import Iterable

from boxseg.structures.digests import digest

ROLES = ("train", "val", "test")
_SPELLINGS = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "validate": "val",
    "eval": "val",
    "evaluation": "val",
    "dev": "val",
    "minival": "val",
    "test": "test",
    "testing": "test",
    "holdout": "test",
}
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-z]{6,}$", re.IGNORECASE)


def split_name(written: str) -> str:
    """`Validation`, `valid` and `val2017` are all `val`. A name that is none of the usual ones is in lower case."""
    name = written.strip().lower()
    return _SPELLINGS.get(re.sub(r"[-_ ]?(19|20)\d\d$|[-_ ]?(set|data)$", "", name), name)


def split_in(text: str) -> str | None:
    """The usual split that is a word of a file's or a list's name, as in `instances_val2017`; not so `retrieval`."""
    words = re.findall(r"[a-z]+", text.lower().replace("test-dev", "test"))
    found = {_SPELLINGS[word] for word in words if word in _SPELLINGS}
    return "trainval" if found == {"train", "val"} else found.pop() if len(found) == 1 else None


def role(split: str | None) -> str | None:
    """`train`, `val` or `test`; None where the name does not say."""
    found = split_in(split or "")
    return "train" if found == "trainval" else found


def is_held_out(split: str | None) -> bool:
    return role(split) in ("val", "test")


def effective_roles(splits: Iterable[str | None]) -> dict[str | None, str]:
    """The role of each of a data set's splits. Beside a `train`, a split of an unknown name is taken as held out."""
    roles = {split: role(split) for split in splits}
    unknown = "test" if "train" in roles.values() else "train"
    return {split: found or (unknown if split else "train") for split, found in roles.items()}


def same_split(first: str | None, second: str | None) -> bool:
    return split_name(first or "") == split_name(second or "")


def seeded_holdout(names: Iterable[str], share: float, seed: int) -> set[str]:
    """The images of a random share of the photos: at least one, but never all.

    Roboflow's augmented copies of one photo, `X_jpg.rf.HASH`, stay together.
    """
    photos = {name: found[1] if (found := _ROBOFLOW_COPY.match(name)) else name for name in names}
    order = sorted(set(photos.values()), key=lambda photo: digest(seed, photo))
    held = set(order[: min(max(1, round(share * len(order))), len(order) - 1)])
    return {name for name, photo in photos.items() if photo in held}
