from itertools import islice

import numpy as np
import pytest
from footage import DEMO_CLIP
from tracking.synthetic import (
    FakeDetector,
    FakeEmbedder,
    get_color,
    render_fisheye_frame,
    render_scene,
    track_frames,
)

from reidkit.errors import ReidkitError, UsageError
from reidkit.media.frame import Frame
from reidkit.media.video import Video
from reidkit.tracking.pipeline import TrackingOptions, TrackingPipeline
from reidkit.tracking.track import interpolate_frames
from reidkit.tracking.view_hints import suggest_views
from reidkit.tracking.views import ViewDetector, parse_split

STREET = next(iter(Video(DEMO_CLIP))).to_rgb()


def generate_mosaic_frames(frame_count=30):
    """Red walks in the top left and the bottom right cell of 2x2, and blue stands in the bottom left one."""
    for index in range(frame_count):
        red = render_scene([("red", 100 + 4 * index, 200, 80)])
        blue, empty = render_scene([("blue", 300, 200, 80)]), render_scene([])
        yield Frame.from_array(np.vstack([np.hstack([red, empty]), np.hstack([blue, red])]), index, index / 10)


@pytest.mark.parametrize("live", [False, True])
def test_cells_are_tracked_separately_in_source_pixels(live):
    tracks = [track for track in track_frames(generate_mosaic_frames(), split="2x2", live=live) if track.closed]
    assert sorted(track.number for track in tracks) == [1, 2, 3]
    assert [(track.view_index, get_color(track)) for track in tracks] == [(0, "red"), (2, "blue"), (3, "red")]
    expected = [[84, 120, 116, 200], [284, 408, 316, 488], [564, 408, 596, 488]]
    assert np.array([track.path[0, 2:] for track in tracks]) == pytest.approx(np.array(expected), abs=3)


def test_zones_and_visible_boxes_refer_to_the_source_frame():
    right_half = (0.5, 0), (1, 0), (1, 1), (0.5, 1)
    options = TrackingOptions(ignore=(right_half,), live=True, split=(2, 2))
    pipeline = TrackingPipeline(FakeDetector(), FakeEmbedder(), options)
    for frame in generate_mosaic_frames(1):
        pipeline.update(frame)
    expected = np.array([[84, 120, 116, 200], [284, 408, 316, 488]])
    assert np.array(list(pipeline.get_visible_boxes().values())) == pytest.approx(expected, abs=3)


def test_tracks_are_mapped_with_the_old_size_when_the_size_changes():
    smaller_frame = Frame.from_array(render_scene([]), 10, 1)
    *_, track = track_frames([*generate_mosaic_frames(10), smaller_frame], split="2x2")
    assert track.path[0, 2:] == pytest.approx([564, 408, 596, 488], abs=3)


@pytest.mark.parametrize("degrees", [0, 44, 46, 90, 170, 230, 310, 320])
def test_fisheye_person_is_tracked_once_at_any_angle(degrees):
    frames, boxes = zip(*(render_fisheye_frame(index, np.radians(degrees)) for index in range(5)), strict=True)
    (track,) = track_frames(frames, fisheye=True)
    assert track.view_index == round(degrees / 90) % 4
    assert track.path[0, 2:] == pytest.approx(boxes[0], abs=8)
    assert track.visibility.height * track.visibility.visible_fraction == pytest.approx(100, abs=6)


def test_fisheye_person_who_walks_a_circle_is_tracked_in_each_sector():
    tracks = track_frames((render_fisheye_frame(index, index / 20)[0] for index in range(108)), fisheye=True)
    assert [track.view_index for track in sorted(tracks, key=lambda track: track.start)] == [0, 1, 2, 3]
    indices = np.concatenate([interpolate_frames(track.path)[:, 0] for track in tracks])
    assert len(set(indices)) == len(indices) >= 90


@pytest.mark.parametrize("degrees", [40, 90, 200])
def test_view_detector_returns_one_box_in_source_pixels(degrees):
    frame, expected_box = render_fisheye_frame(0, np.radians(degrees))
    (box,) = ViewDetector(FakeDetector(), frame.width, frame.height, fisheye=True)(frame).boxes
    assert box == pytest.approx(expected_box, abs=8)


@pytest.mark.parametrize("value", ["2x1", " 2 X 1", "2\N{MULTIPLICATION SIGN}1", (2, 1), [2, 1]])
def test_split_is_parsed(value):
    assert parse_split(value) == (2, 1)


@pytest.mark.parametrize("value", ["", "2", "0x1", "9x1", "2x2x2", "1.5x2", 4, (2,), None])
def test_invalid_split_is_rejected(value):
    with pytest.raises(UsageError, match="COLUMNSxROWS"):
        parse_split(value)


def test_frame_that_is_too_small_for_the_split_is_rejected():
    with pytest.raises(ReidkitError, match="too small for 8x8"):
        track_frames([Frame.from_array(STREET[:100, :100])], split="8x8")


@pytest.mark.parametrize(("columns", "rows"), [(1, 2), (2, 1), (2, 2), (3, 3)])
def test_split_is_suggested_for_a_mosaic(columns, rows):
    assert f"--split {columns}x{rows}" in suggest_views(Frame.from_array(np.tile(STREET, (rows, columns, 1))))


def test_fisheye_is_suggested_only_without_the_option():
    for fisheye in False, True:
        with TrackingPipeline(FakeDetector(), FakeEmbedder(), TrackingOptions(fisheye=fisheye)) as pipeline:
            pipeline.update(render_fisheye_frame(0, 0)[0])
        assert ["--fisheye" in warning for warning in pipeline.warnings] == ([] if fisheye else [True])


def test_nothing_is_suggested_for_ordinary_dark_or_letterboxed_frames():
    images = [STREET // 10, STREET[:20], np.pad(STREET, [(0, 0), (300, 300), (0, 0)]), np.rot90(STREET).copy()]
    frames = [*islice(Video(DEMO_CLIP), 0, 60, 20), *map(Frame.from_array, images)]
    assert not any(map(suggest_views, frames))
