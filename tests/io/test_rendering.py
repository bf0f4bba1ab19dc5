"""Images of more than 8 bits, of many bands or pages, and with transparency."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import boxseg
import fabricate
from boxseg.io.images import read_image, read_sample
from boxseg.structures.rendering import Rendering
from fabricate import TINY, scene, write

RGB, ((_, BOX, OBJECT), _) = scene(0)
NOISE = np.random.default_rng(0).normal(size=OBJECT.shape)


def contrast(picture):
    return picture[OBJECT].mean() - np.median(picture[~OBJECT])


def data_set(folder, *images, **options):
    for number, image in enumerate(images):
        tifffile.imwrite(folder / f"{number}.tif", image, **options)
    rows = "".join(f"{number}.tif,{','.join(map(str, BOX))}\n" for number in range(len(images)))
    return write(folder / "boxes.csv", "file,x0,y0,x1,y1\n" + rows)


def thermal(offset=0):
    return (29000 + offset + 300 * OBJECT + 10 * NOISE).astype(np.uint16)


def changed(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    "values",
    [
        thermal(),
        changed(thermal(), (3, 3), 65535),
        changed(thermal(), np.s_[:, -9:], 0),
        changed((200 + 600 * OBJECT + 9 * NOISE).astype(np.uint16), (3, 3), 60000),
        changed((5 + 0.5 * OBJECT + NOISE / 50).astype(np.float32), np.s_[:9], -3.4e38),
        changed((OBJECT + NOISE / 50).astype(np.float64) / 1000, np.s_[:4], np.nan),
        (-900 + 200 * OBJECT + 5 * NOISE).astype(np.int16),
        1000 * OBJECT.astype(np.uint32),
    ],
    ids=["thermal", "hot pixel", "fill value", "12 bits", "no data", "tiny floats", "signed", "two values"],
)
def test_an_object_shows_in_a_deep_image(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values, compression="lzw")
    assert contrast(read_image(tmp_path / "a.tif")) > 30 + 70 * (values.min() != 0)


@pytest.mark.parametrize("options", [{"planarconfig": "separate"}, {"tile": (32, 32)}, {"byteorder": ">"}])
def test_a_16_bit_tiff_in_any_layout_is_its_8_bit_picture(tmp_path, options):
    deep = 257 * RGB.astype(np.uint16)
    planes = np.moveaxis(deep, 2, 0) if "planarconfig" in options else deep
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", **options)
    assert (read_image(tmp_path / "a.tif") == RGB).all()


def test_overviews_are_no_pages_and_a_fourth_band_is_no_alpha(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.dstack([RGB, 255 * OBJECT.astype(np.uint8)]), photometric="rgb", extrasamples=["unspecified"])
        file.write(RGB[::2, ::2], photometric="rgb", subfiletype=1)
    assert (read_image(tmp_path / "a.tif") == RGB).all()
    assert (read_image(tmp_path / "a.tif", rendering=Rendering(bands=(4,)))[..., 0] == 255 * OBJECT).all()


def test_a_page_is_picked_and_channels_are_bands(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(RGB, 2, 0), photometric="minisblack")
    assert (read_image(tmp_path / "a.tif", rendering=Rendering(page=2)) == RGB[..., 1:2]).all()
    tifffile.imwrite(tmp_path / "b.tif", np.moveaxis(RGB, 2, 0), imagej=True, metadata={"axes": "CYX"})
    assert (read_image(tmp_path / "b.tif") == RGB).all()


@pytest.mark.parametrize("grey", [0, 255])
def test_a_shape_on_transparency_shows(tmp_path, grey):
    Image.fromarray(np.dstack([np.full_like(RGB, grey), 255 * OBJECT.astype(np.uint8)])).save(tmp_path / "a.png")
    assert abs(contrast(read_image(tmp_path / "a.png"))) == 255


@pytest.mark.parametrize(("interpretation", "sign"), [("MONOCHROME2", 1), ("MONOCHROME1", -1)])
def test_dicom_is_read_in_its_units(tmp_path, interpretation, sign):
    from pydicom import Dataset, uid

    file = Dataset()
    file.set_pixel_data(thermal(), interpretation, bits_stored=16)
    file.SOPClassUID, file.RescaleSlope, file.RescaleIntercept = uid.CTImageStorage, 1, -29500
    file.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert sign * contrast(read_image(tmp_path / "a.dcm")) > 70


def test_a_jpeg_copy_stands_for_a_heic(tmp_path):
    fabricate.yolo(tmp_path, 1)
    write(tmp_path / "images/train/im0.HEIC", "")
    assert not boxseg.check(tmp_path).problems


def test_frames_of_one_camera_share_their_levels_which_labels_and_models_keep(tmp_path):
    data = data_set(tmp_path, thermal(), thermal(300))
    first, second = map(read_sample, boxseg.check(data).dataset.samples)
    assert first[OBJECT].mean() == pytest.approx(second[~OBJECT].mean(), abs=1)

    labels = boxseg.label(data, tmp_path / "labels", method="box")
    levels = json.loads((labels.path / "manifest.json").read_text())["rendering"]["levels"]
    data_set(tmp_path, thermal(), thermal(300), thermal(600))
    assert boxseg.label(data, labels, method="box").written == 1
    converted = boxseg.convert(labels, tmp_path / "coco", to="coco")
    assert (read_image(converted.parent / "images/0.png") == first).all()

    run = boxseg.train(data, tmp_path / "run", config="demo", labels=labels, settings=TINY | {"data.holdout": 0})
    masks = boxseg.predict(run, tmp_path / "2.tif", tmp_path / "masks")
    config = json.loads((boxseg.export(run, tmp_path / "model").parent / "config.json").read_text())
    assert (
        json.loads((masks.path / "manifest.json").read_text())["rendering"] == config["rendering"] == {"levels": levels}
    )
    assert (boxseg.load(run)(thermal(600)) == np.array(Image.open(masks.path / "semantic/2.png"))).all()

    tifffile.imwrite(tmp_path / "other.tif", thermal(-20000))
    assert "would be a flat picture" in boxseg.predict(run, tmp_path / "other.tif", tmp_path / "flat").problems[0].cause


def test_bands_and_levels_can_be_set(tmp_path):
    values = np.dstack([np.zeros((64, 96, 4)), 40 * OBJECT - 20]).astype(np.float32)
    data = data_set(tmp_path, values, photometric="minisblack", planarconfig="contig")
    (sample,) = boxseg.check(data, bands=[5], levels=[-20, 80]).dataset.samples
    assert (read_sample(sample)[..., 1] == 102 * OBJECT).all()
    assert "has 5 bands, but --bands names band 6" in str(boxseg.check(data, bands=[6]))


def test_negative_and_inverted_values_are_no_missing_ones(tmp_path):
    ramp = np.linspace(0, 65535, 96).round() * np.ones((64, 1))
    tifffile.imwrite(tmp_path / "a.tif", ramp.astype(np.uint16), photometric="miniswhite")
    tifffile.imwrite(tmp_path / "b.tif", (ramp / 2 - 20000).astype(np.int16))
    for name, expected in (("a.tif", 255 - ramp / 257), ("b.tif", ramp / 257)):
        assert abs(read_image(tmp_path / name)[..., 0] - expected).max() <= 3


@pytest.mark.parametrize("bands", [4, 5])
def test_an_array_saved_with_tifffiles_defaults_shows_its_first_bands(tmp_path, bands):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([RGB, RGB])[..., :bands])
    assert (read_image(tmp_path / "a.tif") == RGB).all()


def test_one_odd_frame_neither_flattens_the_others_nor_passes_flat(tmp_path):
    data = data_set(tmp_path, thermal(), thermal(), thermal() + 30000 * OBJECT.astype(np.uint16))
    assert contrast(read_sample(boxseg.check(data).dataset.samples[0])) > 20
    boxseg.label(data, tmp_path / "labels", method="box")
    data_set(tmp_path, thermal(), thermal(-9000))
    (problem,) = boxseg.label(data, tmp_path / "labels").problems[1:]
    assert (problem.severity, "flat picture" in problem.cause) == ("image skipped", True)
