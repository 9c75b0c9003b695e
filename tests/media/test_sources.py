import os

import pytest

from reidkit.errors import UsageError
from reidkit.media.sources import find_videos, is_live


def list_video_names(*sources):
    return [video.name for video in find_videos(sources)[1]]


def test_names_are_relative_to_the_common_parent_and_unique(tmp_path):
    for name in ("a/one.MP4", "a/deep/two.264", "a/._one.mp4", "a/notes.txt", "b/one.MP4", "b/odd.bin"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/deep/loop").symlink_to(tmp_path / "a")
    assert (
        list_video_names(tmp_path / "a")
        == list_video_names(tmp_path / "a", tmp_path / "a/one.MP4")
        == ["deep/two.264", "one.MP4"]
    )
    assert list_video_names(tmp_path / "a/one.MP4", tmp_path / "b") == ["a/one.MP4", "b/one.MP4"]
    assert list_video_names(tmp_path / "b/odd.bin") == ["odd.bin"]


def test_a_file_rewritten_with_its_old_size_and_date_is_noticed(tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(b"one")
    before, status = find_videos([path])[1], path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert find_videos([path])[1] != before


def test_missing_and_empty_sources(tmp_path):
    with pytest.raises(UsageError, match="no video files"):
        list_video_names(tmp_path)
    with pytest.raises(UsageError, match="no such file"):
        list_video_names(tmp_path / "missing")


def test_is_live_distinguishes_streams_from_files():
    assert all(map(is_live, ["rtsp://127.0.0.1/a?b=1", "/dev/video0", "0"]))
    assert not any(map(is_live, ["cam1-12:30:00.mp4", "videos", "2025"]))
