"""The steps between a network's logits and a mask, on logits made by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxseg.ops.clicks import next_click
from boxseg.ops.crop_frame import CropFrame, CropScores
from boxseg.ops.drawing import tidy
from boxseg.ops.edge_fit import fit_to_edges
from boxseg.ops.neighbours import Claim, settle
from boxseg.structures.masks import BoxMask
from boxseg.structures.windows import Window

NOWHERE = np.zeros((0, 2), int)


def disc_scores(x, y, radius, box=None, size=128):
    """Logits that fall by one for each pixel from a disc's centre."""
    frame = CropFrame.around(box or [x - radius, y - radius, x + radius, y + radius], size)
    columns, rows = frame.origin[:, None] + frame.step[:, None] * (np.arange(size) + 0.5)
    return CropScores(frame, (radius - np.hypot(columns - x, rows[:, None] - y)).astype(np.float32), quality=1)


def claim(x, y, radius, clicked=False):
    scores, window = disc_scores(x, y, radius), Window(x - radius, y - radius, x + radius, y + radius)
    return Claim(BoxMask(window, scores.over(window) > 0), scores.reduced(), clicked)


@given(st.integers(30, 200), st.integers(30, 200), st.integers(3, 500), st.integers(3, 500))
def test_a_ramp_comes_back_from_the_crop_in_its_place(x, y, width, height):
    ramps = (np.dstack(np.indices((800, 800))) / 4).round().astype(np.uint8)
    window = Window(x, y, x + width, y + height)
    frame = CropFrame.around(window, 128)
    error = frame.paste(frame.cut(ramps).astype(np.float32), window) - ramps[window.slices]
    assert abs(error).max() <= 1.5
    assert abs(error.mean()) < 0.3


def test_specks_and_pinholes_go_and_real_parts_and_holes_stay():
    clean = np.zeros((100, 100), bool)
    clean[10:70, 10:70] = clean[80:95, 80:95] = clean[40, 70:99] = True
    clean[20:30, 20:30] = False
    dirty = clean.copy()
    dirty[90:93, 5:8], dirty[50:52, 50:52], dirty[24, 24] = True, False, True
    assert (tidy(dirty.copy(), NOWHERE) == clean).all()
    ring = np.ones((380, 380), bool)
    ring[100:118, 100:118], ring[106:111, 106:111] = False, True
    assert tidy(ring, NOWHERE).all()
    spared = tidy(dirty.copy(), np.array([[6, 91], [50, 50]]))
    assert (spared[91, 6], spared[50, 50], spared[24, 24]) == (True, False, False)


def test_a_mask_of_specks_alone_is_not_emptied():
    mask = np.zeros((9, 9), bool)
    mask[1, 1] = mask[7, 7] = True
    assert tidy(mask, NOWHERE).any()


@pytest.mark.parametrize(("colour", "radius"), [((200, 60, 60), 506), ((90, 90, 90), 500)])
def test_the_outline_moves_to_an_edge_and_stays_where_there_is_none(colour, radius):
    image = np.full((1200, 1200, 3), 90, np.uint8)
    distances = np.hypot(*(np.indices((1200, 1200)) + 0.5 - 600))
    image[distances < 506] = colour
    window = Window(80, 80, 1120, 1120)
    mask = fit_to_edges(disc_scores(600, 600, 500, box=list(window)), image, window)
    assert abs(distances[window.slices][mask != (distances[window.slices] < radius)] - radius).max(initial=0) < 1.5


def test_neighbours_part_halfway_in_any_order():
    claims = [claim(40, 40, 20), claim(70, 40, 20)]
    for first, second in (settle(claims), settle(claims[::-1])[::-1]):
        assert (first.full((80, 100)) == claims[0].mask.full((80, 100)) & (np.arange(100) < 55)).all()
        assert (second.full((80, 100)) == claims[1].mask.full((80, 100)) & (np.arange(100) >= 55)).all()


@pytest.mark.parametrize("other", [claim(45, 40, 8), claim(41, 40, 20)], ids=["on top", "the same object"])
def test_an_object_on_another_keeps_both_masks(other):
    claims = [claim(40, 40, 20), other]
    assert all((mask.foreground == own.mask.foreground).all() for mask, own in zip(settle(claims), claims, strict=True))


def test_a_clicked_mask_does_not_yield():
    claims = [claim(40, 40, 20), claim(70, 40, 20, clicked=True)]
    first, second = settle(claims)
    assert (second.foreground == claims[1].mask.foreground).all()
    assert not (first.full((80, 100)) & second.full((80, 100))).any()


def test_a_click_lands_in_the_middle_of_the_thickest_error():
    true, found = np.zeros((2, 60, 60), bool)
    true[10:31, 10:31] = found[40:45, 5:55] = True
    assert next_click(found, true, labelled=np.ones_like(true)) == (20.5, 20.5, 1)
    x, y, kind = next_click(found | true, true, labelled=np.ones_like(true))
    assert (found[int(y), int(x)], y, kind) == (True, 42.5, 0)
