import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco_mask

from boxseg import BoxsegError
from boxseg.io.mask_files import read_class_image, write_class_image
from boxseg.io.polygons import join, to_polygons
from boxseg.io.run_lengths import decode_runs, encode
from boxseg.structures.masks import BoxMask, compose
from boxseg.structures.records import Box, ClassMap, Sample
from boxseg.structures.windows import Window
from fabricate import iou

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12))
CLASSES = ClassMap.numbered(("a", "b"))


@given(masks, st.tuples(*[st.integers(0, 2)] * 4))
def test_a_windows_code_is_pycocotools_code_of_the_whole_image(mask, margins):
    top, bottom, left, right = margins
    whole = np.pad(mask, ((top, bottom), (left, right)))
    code = encode(mask, Window(left, top, left + mask.shape[1], top + mask.shape[0]), whole.shape)
    assert code["counts"] == coco_mask.encode(np.asfortranarray(whole))["counts"].decode()
    assert (decode_runs(code, whole.shape).mask() == whole).all()


@given(masks.filter(np.any))
def test_polygons_rasterise_back_with_holes_and_parts(mask):
    mask = mask.repeat(2, 0).repeat(2, 1)
    parts = to_polygons(mask, Window(3, 1, 3 + mask.shape[1], 1 + mask.shape[0]))
    whole = np.pad(mask, ((1, 2), (3, 0)))
    for polygons in (parts, [join(parts)]):
        assert iou(decode_runs([p.ravel().tolist() for p in polygons], whole.shape).mask(), whole) >= 0.97


def test_one_pixel_survives_as_a_polygon():
    (polygon,) = to_polygons(np.ones((1, 1), bool), Window(2, 1, 3, 2))
    assert np.argwhere(decode_runs([polygon.ravel().tolist()], (4, 4)).mask()).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("corners", "window"), [((0.4, 0.6, 3.5, 3.6), (0, 1, 3, 4)), ((9.8, 2.1, 10, 2.2), (9, 2, 10, 3))]
)
def test_a_window_holds_the_pixel_centres_in_the_box(corners, window):
    assert Window.of(corners, (10, 10)) == window


def test_the_smaller_box_is_in_front_and_ignore_erases_no_foreground():
    boxes = (Box((1, 0, 3, 1), 2), Box((0, 0, 4, 1), 1), Box((3, 0, 5, 1), 1, crowd=True))
    small = BoxMask(Window(1, 0, 3, 1), np.array([[True, False]]), np.array([[False, True]]))
    large = BoxMask(Window(0, 0, 4, 1), np.ones((1, 4), bool))
    assert compose(Sample("x", None, 1, (1, 6), boxes), [small, large], CLASSES).tolist() == [[1, 2, 1, 1, 255, 0]]


@pytest.mark.parametrize(("count", "mode", "ignore"), [(254, "P", 255), (255, "I;16", 65535)])
def test_class_images_widen_past_254_classes(tmp_path, count, mode, ignore):
    classes = ClassMap.numbered(tuple(map(str, range(count))))
    write_class_image(tmp_path / "m.png", np.array([[0, count, classes.ignore_index]], classes.dtype))
    with Image.open(tmp_path / "m.png") as image:
        assert (image.mode, np.array(image).tolist()) == (mode, [[0, count, ignore]])


def test_an_index_outside_the_classes_names_the_file(tmp_path):
    write_class_image(tmp_path / "m.png", np.array([[3]], np.uint8))
    with pytest.raises(BoxsegError, match=r"m\.png: has index 3"):
        read_class_image(tmp_path / "m.png", (1, 1), CLASSES)


def test_classes_are_matched_by_name_across_spellings():
    coco, voc = ClassMap.numbered(("Couch", "zebra", "background")), ClassMap.numbered(("background", "sofa"))
    assert coco.indices_in(voc)[[0, 1, 2, 3, 255]].tolist() == [0, 2, -1, 1, -1]
    assert len(set(voc.titles)) == 3


@given(st.integers(0, 999), st.lists(st.integers(0, 30), min_size=4, max_size=4))
def test_any_window_of_pycocotools_code_is_decoded(seed, places):
    rng = np.random.default_rng(seed)
    mask = np.kron(rng.random((4, 5)) < seed % 5 / 4, np.ones((10, 9), bool))
    runs = decode_runs(coco_mask.encode(np.asfortranarray(mask)), mask.shape)
    window = Window(*places[:2], places[0] + 1 + places[2] // 3, places[1] + 1 + places[3] // 4)
    assert (runs.mask(window) == mask[window.slices]).all()
    x, y, w, h = coco_mask.toBbox(coco_mask.encode(np.asfortranarray(mask)))
    assert runs.extent == ((x, y, x + w, y + h) if mask.any() else None)
