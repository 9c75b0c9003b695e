"""The CPU's decoder stands in for the GPU's."""

from fractions import Fraction

import av
import numpy as np
import pytest
from footage import create_quadrant_image, write_video

from reidkit.media import nvdec, video
from reidkit.media.decoder import Decoder
from reidkit.media.frame import Frame, VideoConverter
from reidkit.media.overrides import VideoOverrides


@pytest.fixture
def hwaccel_options(monkeypatch):
    """The settings of each decoder that was asked for."""
    settings = []
    monkeypatch.setattr(nvdec, "is_available", lambda: True)
    monkeypatch.setattr(nvdec, "HWAccel", lambda kind, **options: settings.append(options))
    return settings


@pytest.mark.parametrize(
    ("size", "seconds", "codec", "used"),
    [(1280, 30, "libx264", True), (640, 30, "libx264", False), (1280, 2, "libx264", False), (1280, 30, "mpeg4", False)],
)
def test_it_is_used_only_for_large_long_and_exactly_defined_video(
    tmp_path, hwaccel_options, size, seconds, codec, used
):
    path = write_video(tmp_path / "a.mkv", [create_quadrant_image(size, 720)] * 2, [0, 10 * seconds], codec)
    assert len(list(video.Video(path, nvdec=True))) == 2
    assert hwaccel_options == [{"options": {"primary_ctx": "1"}, "is_hw_owned": True}] * used


def test_a_camera_gets_a_decoder_without_a_second_connection(tmp_path, hwaccel_options):
    with av.open(str(write_video(tmp_path / "a.mp4", [create_quadrant_image(1280, 720)] * 3))) as container:
        decoder = Decoder(container, container.streams.video[0], VideoOverrides(), nvdec=True)
        assert (
            len([video_frame for packet in container.demux() for video_frame in decoder(packet, 0)]) == 3
            and hwaccel_options
        )


@pytest.mark.parametrize("full_range", [False, True])
def test_the_gpus_layout_gives_the_very_same_pixels(full_range):
    planes = np.random.default_rng(0).integers(0, 256, (108, 128), np.uint8)
    interleaved = np.vstack([planes[:72], planes[72:].reshape(2, -1).T.reshape(36, 128)])
    frames = []
    for pixels, layout in ((planes, "yuvj420p" if full_range else "yuv420p"), (interleaved, "nv12")):
        video_frame = av.VideoFrame.from_ndarray(pixels, layout)
        video_frame.colorspace, video_frame.color_range, video_frame.time_base = 1, 1 + full_range, Fraction(1, 10)
        frames.append(Frame(0, 0, video_frame, VideoConverter(video_frame)))
    for look in (Frame.to_rgb, lambda frame: frame.to_rgb((48, 28)), lambda frame: frame.to_gray(32)):
        assert np.array_equal(*map(look, frames))
