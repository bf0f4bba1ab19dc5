import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from boxseg.io.images import read_header, read_image
from boxseg.structures import limits
from boxseg.structures.errors import ImageError
from fabricate import scene

RGB = scene(0)[0]
GREY = RGB[..., 0]


@pytest.mark.parametrize(("mode", "name"), [("RGBA", "a.png"), ("CMYK", "a.tif"), ("RGB", "a.webp")])
def test_colour_modes_give_the_same_picture(tmp_path, mode, name):
    image = Image.fromarray(RGB)
    image.convert(mode).save(tmp_path / name, lossless=True)
    assert np.abs(read_image(tmp_path / name) - RGB.astype(int)).mean() < 2


def test_a_palette_image_gives_its_colours(tmp_path):
    palette = np.random.default_rng(0).integers(256, size=(256, 3), dtype=np.uint8)
    image = Image.fromarray(GREY)
    image.putpalette(palette.tobytes())
    image.save(tmp_path / "a.PNG")
    assert (read_image(tmp_path / "a.PNG") == palette[GREY]).all()


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("picture", [GREY, RGB])
def test_deep_images_give_the_8_bit_picture(tmp_path, picture, white, suffix):
    deep = np.rint(picture * (white / 255)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), deep[..., ::-1] if deep.ndim == 3 else deep)
    assert (read_image(tmp_path / f"a.{suffix}") == np.atleast_3d(picture)).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_turns_pixels_and_size_alike(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(RGB)).save(path := tmp_path / f"a.{suffix}", exif=exif, quality=98)
    assert read_header(path).upright == RGB.shape[:2]
    assert np.abs(read_image(path) - RGB.astype(int)).mean() < 8


def test_truncated_and_oversized_images_are_named(tmp_path, monkeypatch):
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ImageError, match=r"a\.jpg.*truncated"):
        read_image(path)
    monkeypatch.setattr(limits, "PIXELS_PER_IMAGE", 100)
    with pytest.raises(ImageError, match="limit of 100 pixels"):
        read_header(path)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_turns_as_pillow_does(orientation, tmp_path):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)).save(
        tmp_path / "a.jpg", exif=exif
    )
    np.testing.assert_array_equal(
        read_image(tmp_path / "a.jpg"), ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    )
