import av
import numpy as np
import pytest

from reidkit.media.frame import Frame, VideoConverter


@pytest.mark.parametrize(
    ("pixel_format", "width", "color_range", "rotate"),
    [
        ("yuv420p", 1280, 1, 0),
        ("yuvj420p", 1280, 2, 0),
        ("nv12", 1280, 1, 0),
        ("nv12", 1280, 2, 0),
        ("yuv420p", 1270, 1, 0),
        ("yuv420p", 1280, 1, 180),
    ],
)
def test_crop_equals_the_window_of_the_whole_frame(pixel_format, width, color_range, rotate):
    random = np.random.default_rng(0)
    image = av.VideoFrame.from_ndarray(random.integers(0, 256, (1080, width), np.uint8), pixel_format)
    image.colorspace, image.color_range = 1, color_range
    converter = VideoConverter(image, rotate=rotate)
    expected = Frame(0, 0, image, converter).to_rgb()
    windows = [(0, 0, 1, 1), (width - 1, 719, width, 720), (0, 0, width, 720)]
    windows += [(x, y, x + w, y + h) for x, y, w, h in random.integers(1, 360, (20, 4)).tolist()]
    for left, top, right, bottom in windows:
        crop = Frame(0, 0, image, converter).crop_rgb((left, top, right, bottom))
        assert np.array_equal(crop, expected[top:bottom, left:right])
