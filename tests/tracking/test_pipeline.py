import io
import pickle
import threading

import numpy as np
import pytest
from PIL import Image
from tracking.synthetic import FakeDetector, FakeEmbedder, generate_frames, get_color, render_scene, track_frames

from reidkit.media.frame import Frame
from reidkit.runtime.card import ModelCard
from reidkit.tracking import observations
from reidkit.tracking.pipeline import TrackingOptions, TrackingPipeline
from reidkit.tracking.track import interpolate_frames


def measure_state_size(tracker):
    """The pickled size in bytes, without the inspector."""
    pickler = pickle.Pickler(file := io.BytesIO())
    pickler.persistent_id = lambda value: "runner" if hasattr(value, "card") else None
    pickler.dump(tracker)
    return file.tell()


def walk_right(time):
    return [("red", 50 + 40 * time, 200, 80)]


def walk_back_and_forth(time):
    return [("red", 240 + 150 * np.sin(time / 3), 200, 80)]


def compute_center_xs(track):
    boxes = interpolate_frames(track.path)
    return boxes[:, 0], (boxes[:, 1] + boxes[:, 3]) / 2


@pytest.mark.parametrize("fps", [1, 10, 25])
def test_walking_person_has_one_track_with_a_box_in_every_frame(fps):
    detector, embedder = FakeDetector(), FakeEmbedder()
    (track,) = track_frames(generate_frames(walk_right, 8, fps), detector, embedder)
    indices, x = compute_center_xs(track)
    assert indices.tolist() == list(range(8 * fps))
    assert x == pytest.approx(50 + 40 * indices / fps, abs=8)
    assert (track.start, track.end, track.closed) == (0, (8 * fps - 1) / fps, True)
    assert detector.image_count <= 41 and embedder.image_count <= 20


def test_crops_span_the_track_and_show_the_person():
    (track,) = pickle.loads(pickle.dumps(track_frames(generate_frames(walk_back_and_forth, 30))))
    times = sorted(crop.time for crop in track.crops)
    assert len(times) == 4 and times[-1] - times[0] > 15
    assert np.median(Image.open(io.BytesIO(track.crops[0].jpeg)), axis=(0, 1)) == pytest.approx((250, 0, 0), abs=12)


def test_stationary_person_is_tracked_while_the_gate_skips_detection():
    detector = FakeDetector()
    (track,) = track_frames(generate_frames(lambda _: [("red", 100, 200, 80)], 60), detector)
    assert (track.start, track.end) == (0, 59.9)
    assert detector.image_count <= 5


def test_small_stationary_person_accumulates_enough_weight():
    (track,) = track_frames(generate_frames(lambda _: [("red", 100, 200, 30)], 2))
    assert track.weight > 0.9


def test_one_missed_detection_does_not_end_a_stationary_track():
    class IntermittentDetector(FakeDetector):
        def __call__(self, images):
            boxes, scores = super().__call__(images)
            return [boxes, scores * (self.image_count != 2)]

    (track,) = track_frames(generate_frames(lambda _: [("red", 100, 200, 80)], 25), IntermittentDetector())
    assert (track.start, track.end) == (0, 24.9)


def test_person_of_min_height_triggers_the_gate():
    (track,) = track_frames(
        generate_frames(lambda time: [("blue", 100 + 10 * time, 200, 29)] if time >= 1 else [], 2.4)
    )
    assert 1 <= track.start <= 1.4


def generate_flickering_frames(get_people, duration_s, area):
    """With a patch that changes at every frame."""
    random = np.random.default_rng(0)
    for frame in generate_frames(get_people, duration_s):
        image = frame.to_rgb().copy()
        patch = image[area]
        patch[patch[..., 0] == 120] = random.integers(70, 170)
        yield Frame.from_array(image, frame.index, frame.time)


@pytest.mark.parametrize(
    ("area", "max_detector_images", "max_start"), [(np.s_[5:20, 5:30], 15, 30.3), (np.s_[100:250, 30:200], 50, 31)]
)
def test_gate_learns_a_flickering_area_and_still_detects_a_person_in_it(area, max_detector_images, max_start):
    detector = FakeDetector()
    (track,) = track_frames(
        generate_flickering_frames(lambda time: [("blue", 100, 200, 80)] * (time >= 30), 31.5, area), detector
    )
    assert 30 <= track.start <= max_start and detector.image_count <= max_detector_images  # and 105 without learning


def test_only_changed_tiles_are_detected_again():
    detector = FakeDetector()
    (track,) = track_frames(
        generate_frames(lambda time: [("blue", 50 + 9 * time, 60, 20)], 2, size=(960, 540)), detector, min_height=18
    )
    assert track.end == 1.9
    assert detector.image_count < 60  # ten detections on every tile would be over 150


@pytest.mark.parametrize("turn_back", [False, True])
def test_overlapping_people_keep_their_tracks(turn_back):
    def get_offset(time):
        return abs(50 * (time - 4)) if turn_back else 50 * (4 - time)

    get_people = lambda time: [("red", 240 - get_offset(time), 200, 80), ("green", 240 + get_offset(time), 202, 80)]  # noqa: E731
    tracks = {get_color(track): track for track in track_frames(generate_frames(get_people, 8))}
    for color, side in ("red", -1), ("green", 1):
        indices, x = compute_center_xs(tracks[color])
        assert len(indices) == 80
        assert x == pytest.approx([240 + side * get_offset(number / 10) for number in indices], abs=20)


def test_track_is_split_at_an_identity_switch():
    first, second = track_frames(
        generate_frames(lambda time: [("red" if time < 5 else "blue", *walk_right(time)[0][1:])], 10)
    )
    assert (get_color(first), get_color(second)) == ("red", "blue")
    assert 4 <= first.end < 5 <= second.start <= 6
    assert first.vector[2] < 0.05 and second.vector[0] < 0.05


@pytest.mark.parametrize(("second_color", "track_count"), [("red", 1), ("blue", 2)])
def test_track_continues_after_an_occlusion_only_with_the_same_appearance(second_color, track_count):
    def get_people(time):
        return walk_right(time) if time < 4 else [] if time < 6 else [(second_color, 210 - 40 * (time - 6), 200, 80)]

    assert len(track_frames(generate_frames(get_people, 9))) == track_count


def test_low_score_box_of_another_appearance_does_not_continue_a_track():
    class LowScoreDetector(FakeDetector):
        def __call__(self, images):
            boxes, scores = super().__call__(images)
            return [boxes, scores if images[..., 2].max() < 200 else scores / 3]

    get_people = lambda time: walk_right(time) if time < 4 else [("blue", 210, 200, 80)]  # noqa: E731
    (track,) = track_frames(generate_frames(get_people, 8), LowScoreDetector())
    assert track.end < 4


def test_stationary_low_score_target_is_discarded():
    class LowScoreDetector(FakeDetector):
        def __call__(self, images):
            boxes, scores = super().__call__(images)
            return [boxes, scores if self.image_count == 1 else scores / 3]

    tracks = track_frames(
        generate_frames(lambda time: [("blue", 420, 100, 80), *walk_right(time)], 6), LowScoreDetector()
    )
    assert [get_color(track) for track in tracks] == ["red"]


def test_track_ends_when_the_person_exits_the_frame():
    first, second = track_frames(generate_frames(lambda time: [("red", 60 * abs(time - 4) - 60, 200, 80)], 8))
    assert first.end < 3.1 and second.start > 4.9


def test_people_in_an_ignore_zone_are_not_tracked():
    people = [("red", 100, 200, 80), ("green", 300, 200, 80)]
    left_half = [(0, 0.5), (0.5, 0.5), (0.5, 1), (0, 1)]
    assert [get_color(track) for track in track_frames(generate_frames(lambda _: people, 2), ignore=(left_half,))] == [
        "green"
    ]


def test_single_high_quality_detection_is_a_track():
    (track,) = track_frames(generate_frames(walk_right, 0.1))
    assert len(interpolate_frames(track.path)) == 1


def test_time_reset_or_size_change_ends_tracks_and_numbering_continues():
    larger_frames = (
        Frame.from_array(render_scene(walk_right(0), (960, 540)), index, 2 + index / 10) for index in range(20)
    )
    assert [
        track.number
        for track in track_frames([*generate_frames(walk_right, 2), *generate_frames(walk_right, 2), *larger_frames])
    ] == [1, 2, 3]


def test_live_track_is_emitted_early_with_one_number_despite_dropped_frames():
    is_delivered = np.random.default_rng(0).random(80) < 0.4
    tracks = track_frames((frame for frame in generate_frames(walk_right, 8) if is_delivered[frame.index]), live=True)
    assert tracks[0].end - tracks[0].start < 1.5
    assert {track.number for track in tracks} == {1}
    assert [track.closed for track in tracks] == [False] * (len(tracks) - 1) + [True]


def test_live_track_memory_is_bounded():
    pipeline, state_sizes = TrackingPipeline(FakeDetector(), FakeEmbedder(), TrackingOptions(live=True)), []
    for frame in generate_frames(walk_back_and_forth, 300, fps=5):
        pipeline.update(frame)
        if frame.index % 10 == 0:
            state_sizes.append(measure_state_size(pipeline._pipelines[0]._tracker))
    assert max(state_sizes[-30:]) < 1.1 * max(state_sizes[:60])
    assert pipeline.close()[0].start == 0


def test_long_file_track_keeps_its_whole_path():
    (track,) = track_frames(generate_frames(walk_back_and_forth, 100, fps=5))
    assert interpolate_frames(track.path)[:, 0].tolist() == list(range(500))


def test_overloaded_pipeline_samples_fewer_frames_and_keeps_its_tracks():
    image_counts = []
    for is_overloaded in (False, True):
        pipeline = TrackingPipeline(detector := FakeDetector(), FakeEmbedder(), TrackingOptions(live=True))
        pipeline.is_overloaded = is_overloaded
        for frame in generate_frames(lambda time: [*walk_right(time), ("blue", 70 + 40 * time, 210, 80)], 5):
            pipeline.update(frame)
        assert len(pipeline.close()) == 2
        image_counts.append(detector.image_count)
    assert image_counts[1] < 0.7 * image_counts[0]


def test_no_crop_is_inspected_twice(monkeypatch):
    class MediumScoreDetector(FakeDetector):
        def __call__(self, images):
            boxes, scores = super().__call__(images)
            return [boxes, scores * 0.7]

    class CountingInspector:
        card, image_count = ModelCard("inspector", "fake", 80, 48), 0

        def __call__(self, images):
            self.image_count += len(images)
            return [np.tile(np.float32([0, 1, 0.99]), (len(images), 1))]

    embedder, inspector = FakeEmbedder(), CountingInspector()
    monkeypatch.setattr(observations, "get_inspector", {embedder: inspector}.get)
    (_,) = track_frames(generate_frames(lambda _: [("red", 100, 200, 80)], 5), MediumScoreDetector(), embedder)
    assert inspector.image_count == embedder.image_count > 0


def test_detection_thread_is_joined_by_close_and_after_an_error():
    initial_threads = set(threading.enumerate())
    pipeline = TrackingPipeline(FakeDetector(), FakeEmbedder())
    first, second = generate_frames(walk_right, 0.2)
    pipeline.update(first)
    assert set(threading.enumerate()) - initial_threads
    pipeline.close()
    assert set(threading.enumerate()) <= initial_threads
    with pytest.raises(EOFError), pipeline:
        pipeline.update(second)
        raise EOFError
    assert set(threading.enumerate()) <= initial_threads
