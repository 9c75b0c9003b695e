from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tracking.synthetic import FakeDetector, render_scene

from reidkit.errors import ReidkitError
from reidkit.media.frame import Frame
from reidkit.tracking.detector import TiledDetector
from reidkit.tracking.occlusion import FrameLayout
from reidkit.tracking.tiles import plan_tiles

FRACTION = st.floats(0, 1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from([(960, 540), (540, 960), (1600, 300)]), st.integers(16, 60), FRACTION, FRACTION, FRACTION)
def test_person_of_at_least_min_height_is_detected_once(size, min_height, height_exponent, x, y):
    height = min_height * (min(size[1], 2 * size[0]) / min_height) ** height_exponent
    x, y = height / 5 + x * (size[0] - height / 2.5), height + y * (size[1] - height)
    boxes, _ = TiledDetector(FakeDetector(), *size, min_height)(
        Frame.from_array(render_scene([("red", x, y, height)], size))
    )
    assert len(boxes) == 1
    assert boxes[0] == pytest.approx([x - height / 5, y - height, x + height / 5, y], abs=0.15 * height)


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080), (3840, 2160), (1080, 1920)])
def test_common_frame_sizes_need_one_tile_by_default(size):
    assert len(TiledDetector(FakeDetector(), *size).tiles) == 1


def test_stretch_is_limited_by_the_model_card():
    assert plan_tiles(1000, 1000, FakeDetector.card, 100)[0].scaled_size == (192, 144)
    assert plan_tiles(1000, 1000, replace(FakeDetector.card, stretch=1), 100)[0].scaled_size == (144, 144)


def test_min_height_that_exceeds_max_tiles_is_rejected():
    with pytest.raises(ReidkitError, match="raise --min-height"):
        TiledDetector(FakeDetector(), 3840, 2160, 2)


def test_occluded_truncated_small_and_low_score_boxes_have_lower_quality():
    boxes = {
        "isolated": (100, 100, 140, 200),
        "behind": (200, 90, 240, 190),
        "in front": (215, 110, 255, 210),
        "truncated": (0, 100, 20, 200),
        "small": (300, 100, 312, 130),
        "low score": (400, 100, 440, 200),
    }
    layout = FrameLayout(list(boxes.values()), [0.9] * 5 + [0.3], 640, 480)
    quality = dict(zip(boxes, layout.qualities, strict=True))
    assert quality["isolated"] == 1 > quality["in front"] > quality["behind"]
    assert max(quality["truncated"], quality["small"], quality["low score"]) < 0.5
