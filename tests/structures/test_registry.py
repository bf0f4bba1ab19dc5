import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

from boxseg import BoxsegError
from boxseg.structures.registry import Registry


@dataclass
class Pen:
    width: float = 1.0


@dataclass
class Drawing:
    size: int = 1
    share: float | str = 0.5
    filled: bool = False
    scales: Sequence[float] | None = None
    corner: tuple[int, int] = (0, 0)
    style: Literal["thin", "thick"] = "thin"
    file: Path | None = None
    pen: Pen | None = None
    network: "torch.nn.Module | None" = None  # noqa: F821


class Bare:
    def __init__(self, needed, count: "how many" = 3, name="a", share=1):  # noqa: F722
        self.values = needed, count, name


SHAPES = Registry("shape", {"drawing": Drawing, "bare": Bare, "fraction": "fractions.Fraction"})


def test_text_becomes_the_annotated_type():
    texts = {"size": "3", "share": "10%", "filled": "yes", "scales": "1,1.5", "corner": "[1, 2]", "file": "a.txt"}
    expected = Drawing(3, 0.1, True, [1.0, 1.5], (1, 2), "thick", Path("a.txt"), Pen(2))
    assert SHAPES.create("drawing", texts | {"style": "thick", "pen.width": "2"}) == expected
    assert SHAPES.create("drawing", {"share": "names.txt", "scales": "null"}) == Drawing(share="names.txt")
    assert SHAPES.create("bare", {"needed": "0.4", "count": "7", "name": "12"}).values == (0.4, 7, "12")
    assert type(SHAPES.create("drawing", {"size": np.int64(2), "network": object()}).size) is int


@pytest.mark.parametrize(
    ("choice", "options", "cause"),
    [
        ("drawin", {}, "no shape 'drawin'.*did you mean drawing"),
        ("drawing", {"sise": 1}, "takes no argument sise.*did you mean size"),
        ("drawing", {"size": "1.5"}, "size must be a whole number"),
        ("drawing", {"size": True}, "size must be a whole number"),
        ("drawing", {"corner": [1, 2, 3]}, "corner must be a list"),
        ("drawing", {"style": "thik"}, "one of thin, thick.*did you mean thick"),
        ("drawing", {"pen.height": 1}, "pen takes no argument height"),
        ("bare", {"needed": 1, "share": "half"}, "share must be a number"),
        ("bare", {}, "needs the argument needed"),
        (Drawing(), {"size": 2}, "an object already"),
        ("nowhere.Class", {}, "cannot be imported"),
        ("fractions.Nothing", {}, "cannot be imported"),
    ],
)
def test_a_wrong_choice_is_named(choice, options, cause):
    with pytest.raises(BoxsegError, match=cause):
        SHAPES.create(choice, options)


def test_a_class_path_is_imported_only_where_the_user_gave_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_shapes.py").write_text("class Star: pass")
    with pytest.raises(BoxsegError, match="no shape"):
        SHAPES.named("own_shapes.Star")
    assert "own_shapes" not in sys.modules
    path = list(sys.path)
    star = SHAPES.create("own_shapes:Star")
    assert (SHAPES.name_of(star), SHAPES.create(star), sys.path) == ("own_shapes.Star", star, path)
    assert SHAPES.name_of(SHAPES.named("fraction")(1)) == "fraction"
