"""Detection in windows around changes, with the bundled detector's CPU copy."""

from itertools import islice

import numpy as np
import onnx
import pytest
from footage import DEMO_CLIP
from hypothesis import given, settings
from hypothesis import strategies as st

from reidkit.files import ASSETS
from reidkit.media.frame import Frame
from reidkit.media.video import Video
from reidkit.runtime.models import open_model
from reidkit.runtime.runner import WINDOW_STRIDE
from reidkit.tracking import parameters as p
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.detector import cut_tiles
from reidkit.tracking.motion import create_gated_detector
from reidkit.tracking.windows import plan_regions


class AreaCounter:
    """The CPU detector, which also records the area of each input as a fraction of the card's."""

    def __init__(self):
        self._runner, self.areas = open_model(None, "detector", "cpu", threads=1), []
        self.card = self._runner.card

    def __call__(self, images):
        self.areas += [1] * len(images)
        return self._runner(images)

    def run_window(self, image):
        self.areas.append(image.shape[0] * image.shape[1] / (self.card.height * self.card.width))
        return self._runner.run_window(image)


def detect_changes(runner, frames):
    gate, detector = create_gated_detector(runner, frames[0], None)
    for frame in frames:
        change = gate.detect_change(frame, needs_detection=False)
        yield detector.detect(cut_tiles(frame, change.tiles), change.masks)


def test_windows_find_the_people_that_the_fp32_detector_finds_in_whole_frames():
    frames, runner = list(islice(Video(DEMO_CLIP), 0, 60, 3)), AreaCounter()
    reference = open_model(ASSETS / "detector.onnx", "detector", "cpu", threads=1)
    best_ious = []
    for actual, expected in zip(detect_changes(runner, frames), detect_changes(reference, frames), strict=True):
        best_ious += compute_iou(expected.boxes[expected.scores > 0.7], actual.boxes).max(axis=1).tolist()
        assert compute_iou(actual.boxes[actual.scores > 0.7], expected.boxes).max(axis=1).min() > 0.5
    assert len(best_ious) > 50 and min(best_ious) > 0.5 and np.median(best_ious) > 0.9
    assert sum(runner.areas) < 0.7 * len(frames)


def test_stationary_people_keep_their_boxes_and_the_whole_tile_is_detected_periodically():
    image, runner, frames = next(iter(Video(DEMO_CLIP))).to_rgb(), AreaCounter(), []
    for index in range(8):
        frames.append(Frame.from_array(changed := image.copy(), index, index * p.WHOLE_TILE_INTERVAL_S / 6))
        changed[-40:, :40] = 255 * (index % 2)
    first, *others = detect_changes(runner, frames)
    assert first.is_confident.any()
    for detections in others[:5]:
        assert np.array_equal(detections.boxes[detections.is_confident], first.boxes[first.is_confident])
    assert [area == 1 for area in runner.areas] == [index % 6 == 0 for index in range(8)]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.sampled_from([(480, 288), (479, 288), (203, 288), (480, 130)]),
    st.lists(st.tuples(st.integers(0, 158), st.integers(0, 98), st.integers(2, 20)), min_size=1, max_size=6),
)
def test_windows_cover_every_change_and_fit_the_input(size, squares):
    is_changed, is_covered = np.zeros((100, 160), bool), np.zeros(size[::-1], bool)
    for x, y, side in squares:
        is_changed[y : y + side, x : x + side] = True
    for (left, top, right, bottom), _ in (regions := plan_regions(is_changed, np.empty((0, 4)), *size) or []):
        assert 0 <= left < right <= 480 and 0 <= top < bottom <= 288
        assert (right - left) % WINDOW_STRIDE == (bottom - top) % WINDOW_STRIDE == 0
        is_covered[top:bottom, left:right] = True
    rows, columns = is_changed.nonzero()
    assert not regions or is_covered[rows * size[1] // 100, columns * size[0] // 160].all()


def test_window_contains_all_of_a_person_who_moves_an_arm():
    is_changed = np.zeros((96, 160), bool)
    is_changed[40:42, 50:52] = True
    (region,) = plan_regions(is_changed, np.float32([[140, 90, 180, 200], [400, 90, 440, 200]]), 480, 288)
    assert region.cores == [pytest.approx([140, 90, 180, 200], abs=3)]


def test_dense_weights_of_the_cpu_copy_cannot_overflow_without_vnni():
    weights = [
        onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(ASSETS / "detector-cpu.onnx").graph.initializer
    ]
    peaks = [np.abs(array.astype(int)).max() for array in weights if array.dtype == np.int8 and array.shape[1:2] > (1,)]
    assert len(peaks) > 40 and 2 * 255 * max(peaks) < 2**15
