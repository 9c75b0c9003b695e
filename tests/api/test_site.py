import gc
import random
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from footage import DEMO_GALLERY, write_demo_excerpt

import reidkit
from reidkit.errors import UsageError
from reidkit.live import identity_index
from reidkit.media.photo import read_photo, resize_image
from reidkit.media.video import Video
from reidkit.store.directory import claim_run
from reidkit.store.store import Store
from reidkit.tracking.observations import Observation
from reidkit.tracking.view_pipeline import LIVE_PATH_ROWS

NAMES = sorted(directory.name for directory in DEMO_GALLERY.iterdir() if directory.is_dir())[:3]
EMPTY_FRAME = np.full((180, 480, 3), 120, np.uint8)
BOX = [10, 10, 60, 140]


@cache
def read_crops(name):
    return [resize_image(read_photo(path), 128, 48) for path in sorted((DEMO_GALLERY / name).iterdir())]


@pytest.fixture(scope="module")
def embedder():
    return reidkit.Embedder(channels="rgb")


def draw_frame(names, step):
    """Each person walks right in a lane of their own."""
    frame, boxes = EMPTY_FRAME.copy(), []
    for lane, name in enumerate(names):
        left, crops = 10 + 150 * lane + 3 * (step % 30), read_crops(name)
        frame[20:148, left : left + 48] = crops[step // 3 % len(crops)]
        boxes.append([left, 20, left + 48, 148])
    return frame, np.array(boxes, float).reshape(-1, 4)


def play_scene(camera, names, track_ids, start_s=0.0, step_count=30):
    """The results of each frame, at 10 frames a second."""
    scenes = (draw_frame(names, step) for step in range(step_count))
    return [camera.update(frame, start_s + step / 10, boxes, track_ids) for step, (frame, boxes) in enumerate(scenes)]


def test_a_callers_tracks_get_names_vectors_and_identities_across_cameras(embedder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with reidkit.Site(DEMO_GALLERY, model=embedder) as site:
        door = play_scene(site.add_camera("door"), NAMES, np.array([0, 7, 3]))
        yard = play_scene(site.add_camera("yard"), NAMES[::-1], ["c", "b", "a"])
    identities = site.get_identities()
    assert [(seen.track, seen.person) for seen in door[-1]] == list(zip([0, 7, 3], NAMES, strict=True))
    assert [seen.box for seen in door[-1]] == list(map(tuple, draw_frame(NAMES, 29)[1].tolist()))
    assert [np.linalg.norm(seen.vector) for seen in door[0]] == pytest.approx([1] * 3, abs=1e-5)
    assert [seen.identity for seen in door[-1]] == [seen.identity for seen in yard[-1]][::-1] == [1, 2, 3]
    assert [identities["door", track] for track in (0, 7, 3)] == [identities["yard", track] for track in "abc"]
    assert site.get_names()["yard", "a"] == NAMES[0] and len(identities) == 6
    assert site.run is None and not list(tmp_path.iterdir())
    assert "reidkit-gallery" not in [thread.name for thread in threading.enumerate()]


def test_boxes_without_ids_are_tracked_and_no_detector_is_opened(embedder, monkeypatch):
    monkeypatch.setattr("reidkit.runtime.caller_models.open_model", None)
    with reidkit.Site(model=embedder) as site:
        camera = site.add_camera("door")
        for step in range(20):
            frame, boxes = draw_frame(NAMES[: 2 + (step >= 4)], step)  # The third person appears between two samples.
            order = np.random.default_rng(step).permutation(len(boxes)) if step else np.arange(2)
            people = camera.update(frame, step / 10, boxes[order])
            assert [seen.track for seen in people] == (order + 1).tolist()
            assert all(seen.vector is not None for seen in people)
    assert site.get_identities() == {("door", 1): 1, ("door", 2): 2, ("door", 3): 3}


def test_without_boxes_it_gives_the_tracks_and_names_of_a_pipeline_and_records_the_detector(clip, tmp_path):
    with reidkit.Site(out=tmp_path / "run", channels="rgb") as site, reidkit.Pipeline(channels="rgb") as pipeline:
        camera = site.add_camera("door")
        for frame in Video(clip):
            people, expected = (target.update(frame.to_rgb(), frame.time) for target in (camera, pipeline))
            assert [(seen.track, seen.box) for seen in people] == [(seen.track, seen.box) for seen in expected] != []
            assert all(seen.vector is not None for seen in people)
    assert [entry["kind"] for entry in site.run.model_terms] == ["detector", "embedder", "inspector"]


def test_a_reused_id_does_not_inherit_a_name(embedder, gallery):
    shutil.rmtree(gallery / NAMES[2])
    with reidkit.Site(gallery, model=embedder) as site:
        camera = site.add_camera("door", track_timeout_s=2)
        assert play_scene(camera, NAMES[:2], [1, 2])[-1][0].person == NAMES[0]
        later = play_scene(camera, [NAMES[2], NAMES[1]], [1, 2], start_s=6)
    assert {(people[0].track, people[0].person) for people in later} == {(1, None)}
    assert site.get_names() == {("door", 2): NAMES[1]}


def test_a_run_keeps_everyone_without_a_gallery_and_a_later_site_adds_to_it(embedder, tmp_path):
    sites = []
    for start_s in 1.7e9, 1.7e9 + 60:
        with reidkit.Site(out=tmp_path / "run", model=embedder) as site:
            play_scene(site.add_camera("door"), NAMES, [4, 5, 6], start_s)
        sites.append(site)
    stored = {(row.camera, row.track): row.identity for journey in site.run.identities for row in journey.sightings}
    assert sites[0].get_identities() == sites[1].get_identities() == stored and len(site.run.identities) == 3
    assert {name: source.start.timestamp() for name, source in site.run.sources.items()} == {
        "door": 1.7e9,
        "door-2": 1.7e9 + 60,
    }
    assert [entry["kind"] for entry in site.run.model_terms] == ["embedder", "inspector"] and site.run.report.exists()
    found = reidkit.search(tmp_path / "run", DEMO_GALLERY, tmp_path / "found")
    assert {(row.track, row.person) for row in found.sightings} == set(zip([4, 5, 6], NAMES, strict=True))


def test_a_run_with_a_gallery_stores_no_stranger_and_nobody_who_is_erased(embedder, gallery, tmp_path):
    shutil.rmtree(gallery / NAMES[2])
    with reidkit.Site(gallery, tmp_path / "run", model=embedder) as site:
        camera = site.add_camera("door")
        assert [seen.person for seen in play_scene(camera, NAMES, [1, 2, 3])[-1]] == [*NAMES[:2], None]
        reidkit.gallery_remove(gallery, NAMES[0], tmp_path / "run")
        assert play_scene(camera, NAMES, [1, 2, 3], start_s=3)[-1][0].person is None
    with Store(tmp_path / "run") as store:
        assert [(row.track, row.person) for row in store.sightings.iterate_all()] == [(2, NAMES[1])]
    assert len(set(site.get_identities().values())) == 3


def test_an_error_in_the_block_still_writes_and_releases_the_run(embedder, tmp_path):
    with pytest.raises(KeyError), reidkit.Site(out=tmp_path, model=embedder) as site:
        play_scene(camera := site.add_camera("door"), NAMES[:1], [1])
        raise KeyError
    assert len(site.run.identities) == 1
    reidkit.Site(out=tmp_path, model=embedder).close()
    with pytest.raises(UsageError, match="closed"):
        camera.update(EMPTY_FRAME, 9, [])


def test_cameras_may_be_updated_from_their_own_threads(embedder, tmp_path):
    with reidkit.Site(out=tmp_path, model=embedder) as site, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: play_scene(site.add_camera(name), NAMES, [1, 2, 3]), "abc"))
    identities = site.get_identities()
    assert [len({identities[name, track] for name in "abc"}) for track in (1, 2, 3)] == [1, 1, 1]
    assert len(set(identities.values())) == 3


def test_tracks_beyond_the_provisional_window_are_linked_at_the_end(embedder, monkeypatch):
    monkeypatch.setattr(identity_index, "MAX_RECENT_TRACKS", 3)
    with reidkit.Site(model=embedder) as site:
        first, second = (play_scene(site.add_camera(name), NAMES, [1, 2, 3])[-1] for name in "ab")
    assert not {seen.identity for seen in first} & {seen.identity for seen in second}
    assert len(set(site.get_identities().values())) == 3


def test_a_long_track_has_a_bounded_path(embedder, tmp_path):
    frame, boxes = draw_frame(NAMES[:1], 0)
    with reidkit.Site(out=tmp_path, model=embedder) as site:
        camera = site.add_camera("door")
        for step in range(1000):
            camera.update(frame, step / 100, boxes, [1])
    with Store(tmp_path) as store:
        ((_, path),) = store.tracks.iterate_paths(site.run.sources["door"])
    assert len(path) < 2 * LIVE_PATH_ROWS and path[[0, -1], 0].tolist() == [0, 999]


@pytest.mark.parametrize("seed", range(6))
def test_any_valid_input_gives_one_result_for_each_box(embedder, tmp_path, seed):
    """Times repeat and go back, the size changes, and boxes overlap, are empty or leave the frame."""
    generator, seconds, expected_keys, has_ids = random.Random(seed), 0.0, set(), seed % 2
    with reidkit.Site(out=tmp_path, model=embedder) as site:
        cameras = [site.add_camera(name, track_timeout_s=1) for name in "ab"]
        for step in range(60):
            camera, seconds = generator.choice(cameras), seconds + generator.choice([0, 0.1, 0.1, 0.3, 0.3, 2, -3])
            frame, boxes = draw_frame(NAMES[: generator.randrange(4)], step)
            unusual_boxes = [[-90, -90, -9, -9], [5, 5, 5, 5], [-20, 10, 30, 400], *boxes.tolist()]
            boxes = [*boxes.tolist(), generator.choice(unusual_boxes)][: generator.choice([0, 4, 4, 4])]
            track_ids = generator.sample([0, 1, 2, "x", 2**70, -1, None], len(boxes)) if has_ids and boxes else None
            people = camera.update(frame[: generator.choice([180] * 9 + [150])], seconds, boxes, track_ids)
            assert [list(seen.box) for seen in people] == boxes
            tracks = [seen.track for seen in people if seen.track != -1]
            assert len(set(tracks)) == len(tracks)
            if track_ids:
                assert tracks == [track_id for track_id in track_ids if track_id not in (-1, None)]
                expected_keys |= {(camera.name, seen.track) for seen in people if seen.vector is not None}
    assert not has_ids or site.get_identities().keys() == expected_keys
    assert all(0 <= row.start_s <= row.end_s for journey in site.run.identities for row in journey.sightings)


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ({"boxes": BOX}, r"shape \(N, 4\)"),
        ({"boxes": "box"}, "array of numbers"),
        ({"boxes": [[100, 100, 40, 90]]}, "not left, top, width, height"),
        ({"boxes": [[0.1, 0.1, 0.3, 0.9]]}, "in pixels"),
        ({"boxes": [[0, 0, 9, np.nan]]}, "finite"),
        ({"track_ids": [1]}, "needs boxes"),
        ({"boxes": [BOX], "track_ids": 1}, "a sequence"),
        ({"boxes": [BOX], "track_ids": [1, 2]}, "got 2 for 1"),
        ({"boxes": [BOX, BOX], "track_ids": [1, 1.0]}, "distinct"),
        ({"boxes": [BOX], "track_ids": [0.5]}, "integer or a string"),
        ({"boxes": [BOX]}, "has had boxes and track_ids, and now gets boxes without"),
        ({}, "now gets only frames"),
    ],
)
def test_invalid_input_is_refused_and_leaves_the_camera_usable(embedder, arguments, pattern):
    camera = reidkit.Site(model=embedder).add_camera("door")
    camera.update(EMPTY_FRAME, 0, [BOX], [1])
    with pytest.raises(UsageError, match=pattern):
        camera.update(EMPTY_FRAME, 1, **arguments)
    assert camera.update(EMPTY_FRAME, 2, [BOX], [1])[0].identity == 1


def test_invalid_cameras_and_directories_are_refused(embedder, reference, tmp_path):
    site = reidkit.Site(model=embedder)
    site.add_camera("door")
    with claim_run(tmp_path / "live", "live", "site.yaml"):
        pass
    for call, pattern in (
        (lambda: site.add_camera("door"), "already has"),
        (lambda: site.add_camera(1), "string"),
        (lambda: site.add_camera("yard", track_timeout_s=0), "> 0"),
        (lambda: reidkit.Site(out=reference.folder), "match run"),
        (lambda: reidkit.Site(out=tmp_path / "live"), "no Site has written"),
        (lambda: reidkit.Site(out=tmp_path / "run", keep_unknown=False), "would stay empty"),
        (lambda: reidkit.Site(tmp_path / "nobody", tmp_path / "run", model=embedder), "gallery"),
    ):
        with pytest.raises(UsageError, match=pattern):
            call()
    assert not (tmp_path / "run").exists()


def test_the_supervision_example_names_the_people_that_match_does(tmp_path):
    example, clip = Path(__file__).parents[2] / "examples/supervision_detections.py", tmp_path / "clip.mp4"
    write_demo_excerpt(clip, frame_count=30)
    output = subprocess.check_output([sys.executable, example, clip, DEMO_GALLERY, tmp_path / "out.jpg"], text=True)
    expected = {sighting.person for sighting in reidkit.match(clip, DEMO_GALLERY, tmp_path / "run").sightings}
    assert {line.split()[0] for line in output.splitlines()} == expected != set()
    assert read_photo(tmp_path / "out.jpg").ndim == 3


@pytest.mark.parametrize("argument_count", [0, 1, 2])
def test_a_camera_retains_no_frame_and_no_raw_crop(embedder, clip, argument_count):
    frames = [frame.to_rgb().copy() for frame in islice(Video(clip), 10)]
    arguments = [reidkit.Detector(channels="rgb")(frames[0]).boxes[:2], [1, 2]][:argument_count]
    camera, references = reidkit.Site(model=embedder).add_camera("door"), list(map(weakref.ref, frames))
    existing = {id(item) for item in gc.get_objects() if type(item) is Observation}
    for step in range(10):
        camera.update(frames.pop(0), step / 10, *arguments)
    observations = [item for item in gc.get_objects() if type(item) is Observation and id(item) not in existing]
    assert observations and all(observation.image is None for observation in observations)
    assert all(reference() is None for reference in references)
