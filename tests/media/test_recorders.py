"""Recorders' proprietary formats, files with several streams, and segments of long files."""

import struct
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import pytest
from footage import QUADRANT_COLORS, create_quadrant_image, sample_quadrant_colors, write_video
from PIL import Image

from reidkit.ingest.segments import split_video
from reidkit.media.excerpts import read_frame_at, sample_frames
from reidkit.media.overrides import VideoOverrides
from reidkit.media.photo import read_photo
from reidkit.media.sources import find_videos, open_footage
from reidkit.media.video import Video

H265 = {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none:bframes=0"}}


def generate_numbered_images(count):
    """Each image's brightness encodes its index."""
    return (np.full((64, 96, 3), 20 + frame_index % 20 * 10, np.uint8) for frame_index in range(count))


def read_packets(path):
    with av.open(str(path)) as container:
        return [(bytes(packet), packet.is_keyframe) for packet in container.demux(video=0) if packet.size]


def write_streams(path, *counts_and_widths):
    with av.open(str(path), "w") as output:
        streams = [output.add_stream("libx264", 10, width=width, height=64) for _, width in counts_and_widths]
        for stream, (count, width) in zip(streams, counts_and_widths, strict=True):
            for _ in range(count):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(create_quadrant_image(width), "rgb24")))
            output.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_thumbnail_stream_is_skipped_and_another_video_stream_is_reported(tmp_path, suffix):
    video = Video(write_streams(tmp_path / f"a.{suffix}", (1, 192), (30, 96)))
    assert len(list(video)) == 30 and not video.warnings
    video = Video(write_streams(tmp_path / f"b.{suffix}", (30, 48), (30, 96)))
    assert next(iter(video)).width == 96 and "not 0 (48x64)" in video.warnings[0]


def test_dav_file_gives_its_start_time(tmp_path):
    content = b""
    for frame_index, (body, is_keyframe) in enumerate(
        read_packets(write_video(tmp_path / "a.h264", generate_numbered_images(20)))
    ):
        extension = bytes([0x80, 0, 12, 8, 0x81, 0, 8, 10]) if is_keyframe else b""
        timestamp, size = (
            25 << 26 | 3 << 22 | 1 << 17 | 14 << 12 | 30 << 6 | frame_index // 10,
            32 + len(extension) + len(body),
        )
        header = struct.pack(
            "<4sIIIIHBB",
            b"DHAV",
            0xFC + is_keyframe,
            frame_index,
            size,
            timestamp,
            100 * frame_index,
            len(extension),
            0,
        )
        content += header + extension + body + struct.pack("<4sI", b"dhav", size)
    (tmp_path / "a.dav").write_bytes(content)
    video = Video(tmp_path / "a.dav")
    assert len(list(video)) == 20 and video.start == datetime(2025, 3, 1, 14, 30)


@pytest.mark.skipif("hxvs" not in av.formats_available, reason="needs a newer PyAV")
@pytest.mark.parametrize(("signature", "name"), [(b"HXVS", "a.264"), (b"HXVT", "a.265"), (b"HXVS", "a.265")])
def test_the_index_at_the_end_of_an_hxvs_file_is_no_damage(tmp_path, signature, name):
    elementary_path = write_video(
        tmp_path / f"bare.h{name[2:]}", generate_numbered_images(20), **(H265 if "265" in name else {})
    )
    content = struct.pack("<4sIII", signature, 96, 64, 0)
    for frame_index, (body, is_keyframe) in enumerate(read_packets(elementary_path)):
        content += struct.pack("<4sIII", b"HXVF", len(body), 5000 + 100 * frame_index, 2 - is_keyframe) + body
    index = struct.pack("<4sIIIII", b"HXFI", 200_000, 2000, 0, 16, 0).ljust(200_016, b"\0")
    (tmp_path / name).write_bytes(content + index)
    video = Video(tmp_path / name)
    assert [frame.time for frame in video] == pytest.approx(np.arange(20) / 10) and not video.warnings


def test_numbered_frames_are_read_in_the_order_of_their_numbers(tmp_path):
    for frame_index, image in enumerate(generate_numbered_images(12)):
        Image.fromarray(image).save(tmp_path / f"frame {frame_index}.png")
    (file,) = find_videos([tmp_path])[1]
    frames = list(open_footage(file.path, VideoOverrides(fps=4)))
    assert [(frame.time, frame.to_rgb()[0, 0, 0]) for frame in frames] == [(n / 4, 20 + 10 * n) for n in range(12)]


def test_rotate_and_time_lapse_overrides_are_applied(tmp_path):
    path = write_video(tmp_path / "a.mp4", [np.rot90(create_quadrant_image())] * 3)
    frames = list(Video(path, VideoOverrides(rotate=90, time_lapse=0.5)))
    assert [frame.time for frame in frames] == [0, 2, 4]
    assert sample_quadrant_colors(frames[0].to_rgb()) == pytest.approx(np.array(QUADRANT_COLORS), abs=6)


def test_a_heic_photo_is_read_upright():
    assert sample_quadrant_colors(read_photo(Path(__file__).parents[1] / "data/sideways.heic")) == pytest.approx(
        np.array(QUADRANT_COLORS), abs=12
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
@pytest.mark.parametrize("x264", ["bframes=0", "bframes=3:b-adapt=0:open-gop=1"])
def test_segments_of_a_long_file_contain_each_frame_once(tmp_path, name, x264):
    path = write_video(tmp_path / name, generate_numbered_images(1700), options={"x264-params": x264, "g": "33"})
    expected = [(frame.time, frame.to_gray(4)[0, 0]) for frame in Video(path)]
    with Video(path) as video:
        segments, joined, offset = split_video(video, path.stat().st_size), [], 0.0
    for segment in segments:
        video = Video(path, segment=segment)
        joined += [(offset + frame.time, frame.to_gray(4)[0, 0]) for frame in video]
        offset += video.duration
        assert not video.warnings
    assert len(segments) >= 3 and np.array(joined) == pytest.approx(np.array(expected), abs=0.01)
    for should_decode in (True, False):
        skimmed, offset, frames = {}, 0.0, 0
        for segment in segments:
            video = Video(path, segment=segment)
            video.skim_filter = lambda keyframe, should_decode=should_decode: should_decode
            skimmed |= {frames + frame.index: (offset + frame.time, frame.to_gray(4)[0, 0]) for frame in video}
            offset, frames = offset + video.duration, frames + video.frame_count
        assert frames == 1700 and (len(skimmed) > 1500 if should_decode else len(skimmed) == 52)
        assert np.array([*skimmed.values()]) == pytest.approx(
            np.array(expected)[[*skimmed]], abs=0.21 * (name == "a.avi") + 0.01
        )
        assert video.keyframe_s == pytest.approx(3.3, abs=0.31)
    assert read_frame_at(path, VideoOverrides(), 123.4).to_gray(4)[0, 0] == expected[1234][1]


def test_samples_are_keyframes_unless_two_share_one(tmp_path):
    images = [create_quadrant_image()] * 40
    path = write_video(tmp_path / "clip.mp4", images, options={"keyint_min": "10", "sc_threshold": "0"})
    frames = sample_frames(path, VideoOverrides(), [0.4, 1.2, 1.55, 1.75, 3.3, 60])
    assert [frame.time for frame in frames] == pytest.approx([0, 1, 1.6, 1.8, 3])
