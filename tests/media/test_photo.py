import numpy as np
import pytest
from footage import QUADRANT_COLORS, create_quadrant_image, sample_quadrant_colors
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.media.photo import is_photo, read_photo


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(create_quadrant_image())).save(path := tmp_path / f"photo{suffix}", exif=exif)
    assert read_photo(path).shape == (64, 96, 3)
    assert np.abs(sample_quadrant_colors(read_photo(path)) - QUADRANT_COLORS).max() < 8


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "a.jpg"), ("P", "a.gif"), ("RGBA", "a.png")])
def test_color_modes(tmp_path, mode, name):
    Image.fromarray(create_quadrant_image()).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert np.abs(sample_quadrant_colors(read_photo(tmp_path / name)) - QUADRANT_COLORS).max() < 8


def test_16_bit_gray_is_scaled_and_transparency_is_composited(tmp_path):
    Image.fromarray(np.full((4, 4), 0x4000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    assert read_photo(tmp_path / "deep.png")[0, 0].tolist() == [64] * 3
    assert read_photo(tmp_path / "clear.png")[0, 0].tolist() == [128] * 3


def test_unusable_photos_are_named_with_the_cause(tmp_path):
    Image.fromarray(create_quadrant_image()).save(tmp_path / "whole.jpg")
    truncated_content = (tmp_path / "whole.jpg").read_bytes()[:-80]
    for message, content in {
        "empty": b"",
        "not an image": b"text",
        "truncated": truncated_content,
        "limit": b"P5 9000 9000 255 ",
    }.items():
        (tmp_path / "bad.jpg").write_bytes(content)
        with pytest.raises(ReidkitError, match=rf"bad\.jpg: .*{message}"):
            read_photo(tmp_path / "bad.jpg")


def test_is_photo_checks_the_file_name(tmp_path):
    assert [is_photo(tmp_path / name) for name in ("a.JPG", "._a.jpg", "Thumbs.db")] == [True, False, False]
