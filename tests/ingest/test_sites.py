"""Typical site footage, made from the demo clip."""

from itertools import islice
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from footage import DEMO_CLIP, DEMO_GALLERY, create_quadrant_image, write_video

import reidkit
from reidkit.ingest import segments
from reidkit.matching.sightings import FramePipeline
from reidkit.media.video import Video
from reidkit.tracking.color import to_gray


@pytest.fixture(scope="module")
def street():
    return [frame.to_rgb() for frame in islice(Video(DEMO_CLIP), 140, 200)]


def list_names(run):
    """Excludes two people whose photos show another side, and whose scores are therefore near the threshold."""
    return {sighting.person for sighting in run.sightings} - {"red-and-navy", "long-coat"}


def test_short_files_are_grouped_by_camera_and_their_tracks_chained(street, tmp_path):
    whole = reidkit.match(write_video(tmp_path / "whole.mp4", street), DEMO_GALLERY, tmp_path / "whole")
    for number, name in enumerate("abcdef"):
        write_video(tmp_path / f"in/{name}.mp4", street[10 * number : 10 * number + 10])
    write_video(tmp_path / "in/other.mp4", [np.ascontiguousarray(np.rot90(street[0], 2))] * 2)
    write_video(tmp_path / "in/stated.mp4", [create_quadrant_image()] * 2)
    run = reidkit.match(tmp_path / "in", DEMO_GALLERY, tmp_path / "run", camera="attic=stated*", workers=1)
    cameras = [source.camera for source in run.sources.values()]
    assert len(set(cameras[:6])) == 1 and len(set(cameras)) == 3 and cameras[-1] == "attic"
    seconds = [sum(sighting.end_s - sighting.start_s for sighting in result.sightings) for result in (whole, run)]
    assert list_names(run) == list_names(whole) and seconds[1] > 0.75 * seconds[0]


def test_slightly_panned_camera_is_the_same_camera(street, tmp_path):
    images = {"a": street[0][:, :576], "b": street[0][:, 108:684], "c": street[0][::-1, :576]}
    for name, image in images.items():
        write_video(tmp_path / f"in/{name}.mp4", [np.ascontiguousarray(image)] * 2)
    sources = reidkit.index(tmp_path / "in", tmp_path / "run", workers=1).sources
    assert sources["a.mp4"].camera == sources["b.mp4"].camera != sources["c.mp4"].camera


def test_grayscale_camera_is_matched_in_grayscale_with_a_warning(cli, street, tmp_path):
    write_video(tmp_path / "night.mp4", map(to_gray, street))
    result = cli("match", "night.mp4", "--gallery", DEMO_GALLERY, "--out", "run")
    assert "in grey" in result.output and "in grey" in (tmp_path / "run/report.html").read_text("utf-8")
    named_people = list_names(reidkit.match("night.mp4", DEMO_GALLERY, "run"))
    assert named_people and named_people <= {"brown-jacket", "leather-jacket", "long-coat", "red-and-navy"}


def test_small_people_cause_a_quality_warning(street, tmp_path):
    clip = write_video(
        tmp_path / "far.mp4", (cv2.resize(image, (320, 240), interpolation=cv2.INTER_AREA) for image in street[:20])
    )
    assert "too small" in reidkit.match(clip, DEMO_GALLERY, tmp_path / "run").obstacles["far"][0]


def test_long_file_is_read_in_segments_and_resumes(street, tmp_path, extracted_names, monkeypatch):
    clip = write_video(tmp_path / "long.mp4", street)
    whole = reidkit.match(clip, DEMO_GALLERY, tmp_path / "whole")
    monkeypatch.setattr(segments, "MIN_SPLIT_DURATION_S", 1)
    monkeypatch.setattr(segments, "MIN_SEGMENT_S", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("reidkit.ingest.extractor.join_summaries", Mock(side_effect=KeyboardInterrupt))
        reidkit.match(clip, DEMO_GALLERY, tmp_path / "run", workers=1)
    run = reidkit.match(clip, DEMO_GALLERY, tmp_path / "run", workers=1)
    assert len(extracted_names) == 1 + 3 and run.sources["long.mp4"].frame_count == 60
    longest = [max(result.sightings, key=lambda sighting: sighting.end_s - sighting.start_s) for result in (whole, run)]
    assert list_names(run) == list_names(whole)
    assert [(sighting.start_s, sighting.end_s) for sighting in longest] == [pytest.approx((0, 5.9))] * 2


def test_skim_decodes_only_around_a_visit_and_reports_the_keyframe_interval(cli, street, tmp_path, monkeypatch):
    empty = np.median([frame.to_rgb() for frame in Video(DEMO_CLIP) if frame.index % 15 == 0], axis=0).astype(np.uint8)
    write_video(tmp_path / "a.mp4", [empty] * 105 + street[20:45] + [empty] * 100)
    whole, decoded, update = reidkit.match("a.mp4", DEMO_GALLERY, "whole"), [], FramePipeline.update
    monkeypatch.setattr(
        FramePipeline, "update", lambda *arguments: decoded.append(arguments[1].index) or update(*arguments)
    )
    assert "1.0 s apart" in cli("match", "a.mp4", "--gallery", DEMO_GALLERY, "--out", "run", "--skim").stdout
    skimmed = reidkit.match("a.mp4", DEMO_GALLERY, "run", skim=True)
    assert set(range(105, 130)) <= set(decoded) and len(decoded) < 70 and skimmed.sources["a.mp4"].frame_count == 230
    assert list_names(skimmed) == list_names(whole) != set() and "1.0 s apart" in skimmed.report.read_text("utf-8")
