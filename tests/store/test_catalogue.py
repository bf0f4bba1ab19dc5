"""Which image a name means."""

from pathlib import Path

import pytest

from boxseg import BoxsegError
from boxseg.structures.catalogue import Catalogue
from boxseg.structures.records import Sample

FILES = ("a.jpg", "day/a.jpg", "day/b.png", "night/b.jpg", "night/Käfer.JPG", "v1.2.jpg", "v1.jpg")
CATALOGUE = Catalogue([Sample(file[:-4], Path("/data", file), k, (1, 1)) for k, file in enumerate(FILES)], "the data")


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("a", "a"),
        ("a.jpg", "a"),
        ("/data/day/a.jpg", "day/a"),
        ("DAY\\a", "day/a"),
        ("b.png", "day/b"),
        ("C:\\photos\\night\\b.jpg", "night/b"),
        (' "ka\u0308fer.jpg" ', "night/Käfer"),
        ("käfer.png", "night/Käfer"),
        ("V1.2", "v1.2"),
        (Path("night/b"), "night/b"),
    ],
)
def test_spellings_of_one_image(written, name):
    assert CATALOGUE.one(written).name == name


@pytest.mark.parametrize(
    ("written", "message"), [("b", "could be day/b or night/b"), ("day/käfer", "no image of the data")]
)
def test_a_name_of_several_images_or_none_is_refused(written, message):
    with pytest.raises(BoxsegError, match=message):
        CATALOGUE.one(written)
