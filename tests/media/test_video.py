"""The kinds of file that recorders and phones produce."""

from datetime import datetime, timezone
from fractions import Fraction

import av
import numpy as np
import pytest
from footage import QUADRANT_COLORS, create_quadrant_image, sample_quadrant_colors, write_video
from PIL import Image

from reidkit.errors import ReidkitError
from reidkit.media import container
from reidkit.media.clock import parse_start_time
from reidkit.media.frame import Frame, VideoConverter
from reidkit.media.hdr import HLG, PQ, to_standard_range
from reidkit.media.prefetch import prefetch_frames
from reidkit.media.video import Video, VideoOverrides

STATIC_IMAGES = [create_quadrant_image()] * 20
EXPECTED_TIMES = [tick / 10 for tick in range(20)]
H265 = {"codec": "libx265", "options": {"x265-params": "log-level=none:vui-timing-info=0:pools=none"}}
B_FRAMES = {"options": {"preset": "medium", "x264-params": "bframes=3:b-adapt=0"}}


def read_video(path, **overrides):
    video = Video(path, VideoOverrides(**overrides))
    return video, list(video)


def generate_noise(count=40):
    return np.random.default_rng(0).integers(0, 255, (count, 64, 96, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "write_options"),
    [
        ("plain.mp4", {}),
        ("b-frames.mp4", B_FRAMES),
        ("b-frames.avi", B_FRAMES),
        ("h265.mkv", H265),
        ("program-stream.mp4", {"container": "vob"}),
        ("bare.264", {"container": "h264"}),
        ("late.ts", {"ticks": range(360_000, 360_020)}),
        ("late.mkv", {"ticks": range(600, 620)}),
        ("wraps.ts", {"ticks": range(954_425, 954_445)}),
        ("entrée [1] 100%d 12:30:00.MP4", {"container": "mp4"}),
    ],
)
def test_whole_files_give_every_frame_at_its_time(tmp_path, monkeypatch, name, write_options):
    monkeypatch.chdir(tmp_path)
    video, frames = read_video(write_video(tmp_path / name, STATIC_IMAGES, **write_options).relative_to(tmp_path))
    assert [frame.index for frame in frames] == list(range(20))
    assert [frame.time for frame in frames] == pytest.approx(EXPECTED_TIMES, abs=1e-3)
    assert np.abs(sample_quadrant_colors(frames[-1].to_rgb()) - QUADRANT_COLORS).max() < 8
    assert not video.warnings


def test_a_pause_in_the_recording_is_kept(tmp_path):
    _, frames = read_video(write_video(tmp_path / "gap.mkv", STATIC_IMAGES[:4], [0, 1, 602, 605]))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 60.2, 60.5])


def test_joined_segments_keep_their_time_and_first_size(tmp_path):
    parts = (
        write_video(tmp_path / "a.ts", STATIC_IMAGES),
        write_video(tmp_path / "b.ts", [create_quadrant_image(48, 32)] * 20),
    )
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    video, frames = read_video(joined)
    assert (len(frames), frames[-1].time, video.is_damaged) == (40, pytest.approx(3.9), False)
    assert frames[-1].to_rgb().shape == (64, 96, 3)
    assert frames[-1].to_gray(24).shape == frames[0].to_gray(24).shape == (16, 24)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_video_is_upright(tmp_path, quarter_turns):
    stored = [np.rot90(create_quadrant_image(), -quarter_turns)] * 2
    path = write_video(
        tmp_path / "phone.mov", stored, prepare=lambda stream: stream.set_display_rotation(90 * quarter_turns)
    )
    frame = read_video(path, aspect=4)[1][0]
    assert (frame.width, frame.height) == (96, 64)
    assert np.abs(sample_quadrant_colors(frame.to_rgb((48, 32))) - QUADRANT_COLORS).max() < 8
    assert frame.to_gray(24)[4, 18] > frame.to_gray(24)[12, 6] + 40  # green is brighter than blue


@pytest.mark.parametrize("size", [None, (48, 32), (21, 15), (130, 90)])
@pytest.mark.parametrize(("colorspace", "color_range"), [("ITU709", 1), ("ITU709", 2), ("ITU601", 2)])
def test_colors_follow_the_tags_at_any_size(colorspace, color_range, size):
    av_frame = av.VideoFrame.from_ndarray(create_quadrant_image(), "rgb24")
    av_frame = av_frame.reformat(format="yuv420p", dst_colorspace=colorspace, dst_color_range=color_range)
    assert (
        np.abs(
            sample_quadrant_colors(Frame(0, 0, av_frame, VideoConverter(av_frame)).to_rgb(size)) - QUADRANT_COLORS
        ).max()
        < 5
    )


def test_pixel_aspect_is_declared_or_overridden(tmp_path):
    def set_wide_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert (
        read_video(write_video(tmp_path / "declared.mp4", STATIC_IMAGES, prepare=set_wide_pixels), aspect=1)[0].width
        == 192
    )
    assert read_video(write_video(tmp_path / "silent.mp4", STATIC_IMAGES), aspect=2)[1][0].to_rgb().shape == (
        64,
        128,
        3,
    )


def test_missing_frame_rate_is_reported_or_overridden(tmp_path):
    path = write_video(tmp_path / "bare.h265", STATIC_IMAGES, container="hevc", **H265)
    assert "25 is assumed" in read_video(path)[0].warnings[0]
    video, frames = read_video(path, fps=5)
    assert (frames[-1].time, video.warnings) == (pytest.approx(3.8), [])


def test_bare_motion_jpeg_is_a_video_and_a_photo_is_not(tmp_path):
    Image.fromarray(create_quadrant_image()).save(photo := tmp_path / "photo.jpg")
    (tmp_path / "camera.mjpeg").write_bytes(photo.read_bytes() * 3)
    assert [frame.time for frame in read_video(tmp_path / "camera.mjpeg", fps=2)[1]] == [0, 0.5, 1]
    with pytest.raises(ReidkitError, match="not a video"):
        read_video(photo)


def test_start_time_comes_from_the_user_or_the_tags(tmp_path):
    path = write_video(
        tmp_path / "ch1_20240506_070809.mp4", STATIC_IMAGES, tags={"creation_time": "2025-03-01T14:30:00Z"}
    )
    assert read_video(path)[0].start == datetime(2025, 3, 1, 14, 30, tzinfo=timezone.utc)
    assert parse_start_time("%Y%m%d_%H%M%S", path) == datetime(2024, 5, 6, 7, 8, 9)
    assert read_video(write_video(tmp_path / "untagged.mp4", STATIC_IMAGES))[0].start is None


def test_tags_need_not_be_utf8(tmp_path):
    path = write_video(tmp_path / "title.avi", STATIC_IMAGES, tags={"title": "camera"})
    path.write_bytes(path.read_bytes().replace(b"camera", "摄像机".encode("gbk")))
    assert len(read_video(path)[1]) == 20


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.ts", "cut.avi"])
def test_truncated_file_gives_its_frames_and_a_warning(tmp_path, name, threads):
    path = write_video(tmp_path / name, generate_noise(), **({"movflags": "+faststart"} if name == "cut.mp4" else {}))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.51)])
    video = Video(path, threads=threads)
    assert 17 <= len(list(video)) <= 22
    assert video.is_damaged and video.warnings


def test_unusable_files_are_refused_with_the_cause(tmp_path):
    complete_content = write_video(tmp_path / "whole.mp4", generate_noise()).read_bytes()
    with av.open(str(tmp_path / "sound.wav"), "w") as audio_file:
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        silence.sample_rate = 8000
        audio_file.mux(audio_file.add_stream("pcm_s16le", 8000, layout="mono").encode(silence))
    contents_by_message = {"empty": b"", "without its index": complete_content[:5000], "not a video": b"words\n" * 99}
    for message, content in (contents_by_message | {"no video": (tmp_path / "sound.wav").read_bytes()}).items():
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(ReidkitError, match=message):
            read_video(tmp_path / "bad.mp4")


def test_oversized_frame_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_VIDEO_PIXELS", 1000)
    with pytest.raises(ReidkitError, match="96x64, over the limit"):
        Video(write_video(tmp_path / "big.mp4", STATIC_IMAGES))


def test_asking_for_gpu_decoding_works_with_or_without_one(tmp_path):
    assert len(list(Video(write_video(tmp_path / "a.mp4", STATIC_IMAGES), nvdec=True))) == 20


@pytest.mark.parametrize(("curve", "white"), [(HLG, 0.75), (PQ, 0.58)])
def test_hdr_reference_white_becomes_white(curve, white):
    grays = np.array([[0, white / 2, white]]).repeat(3).reshape(1, 3, 3) * 255
    black, middle, top = to_standard_range(grays.round().astype(np.uint8), curve)[0, :, 0]
    assert black == 0 and 64 < middle < 128 and top >= 252


def test_prefetch_keeps_the_order_and_propagates_errors(tmp_path):
    def generate_frames():
        yield from Video(write_video(tmp_path / "a.mp4", generate_noise()))
        raise ReidkitError("late")

    indices = []
    with pytest.raises(ReidkitError, match="late"), prefetch_frames(generate_frames()) as prefetched_frames:
        indices.extend(frame.index for frame in prefetched_frames)
    assert indices and indices == list(range(len(indices)))
