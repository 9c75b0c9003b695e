import subprocess
import sys
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest
from footage import DEMO_CLIP, DEMO_GALLERY
from PIL import Image

import reidkit
from reidkit.media.video import Video

PHOTO = next(DEMO_GALLERY.glob("red-and-navy/*"))


def test_the_opencv_example_names_the_people_that_match_does(tmp_path):
    example = Path(__file__).parents[2] / "examples/opencv.py"
    lines = subprocess.check_output([sys.executable, example, DEMO_CLIP, DEMO_GALLERY], text=True).splitlines()
    matched = reidkit.match(DEMO_CLIP, DEMO_GALLERY, tmp_path)
    # An open track is named at a stricter rate, so a narrow match may be missing.
    clear_matches = {sighting.person for sighting in matched.sightings if sighting.chance < 0.001}
    assert set() < clear_matches <= {line.split()[0] for line in lines} <= {row.person for row in matched.sightings}


def test_every_form_of_a_picture_gives_the_same_unit_vector():
    with Image.open(PHOTO) as image:
        rgb = np.asarray(image)
        vectors = reidkit.Embedder(channels="bgr")([rgb[..., ::-1], image, PHOTO, str(PHOTO)])
    assert vectors @ reidkit.Embedder(channels="rgb")(rgb[None])[0] == pytest.approx([1] * 4, abs=1e-4)
    assert reidkit.Embedder()([]).shape == (0, vectors.shape[1])


@pytest.mark.parametrize(
    ("channels", "image", "error_message"),
    [
        (None, np.zeros((9, 9, 3), np.uint8), "channels='bgr'"),
        ("bgr", np.zeros((9, 9, 3)), "uint8"),
        ("bgr", np.zeros((3, 9, 9), np.uint8), "shape"),
        ("bgr", np.zeros((0, 9, 3), np.uint8), "shape"),
        ("bgr", None, "OpenCV gives None"),
    ],
)
def test_an_invalid_image_gets_a_clear_error(channels, image, error_message):
    with pytest.raises(reidkit.ReidkitError, match=error_message):
        reidkit.Detector(channels=channels)(image)


def test_people_are_in_view_on_every_frame_of_a_buffer_that_is_reused():
    buffer, frames = np.empty((576, 768, 3), np.uint8), []
    with reidkit.Pipeline(channels="rgb") as pipeline:
        for frame in islice(Video(DEMO_CLIP), 20):
            buffer[:] = frame.to_rgb()
            frames.append({person.track: person.box for person in pipeline.update(buffer, frame.time)})
    assert len(frames[-1]) == len(reidkit.Detector(channels="rgb")(buffer).boxes) >= 3
    assert all(before[1] != after[1] for before, after in pairwise(frames[4:])), "boxes move between detections"


def test_no_thread_setting_of_the_program_is_changed(tmp_path):
    script = """if True:
        import os, sys, cv2, numpy, threadpoolctl, reidkit
        cv2.setNumThreads(3)
        pools = lambda: {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        state = lambda: (cv2.getNumThreads(), pools(), dict(os.environ))
        before = state()
        reidkit.match(*sys.argv[1:])
        reidkit.Pipeline(channels="bgr").update(numpy.zeros((99, 99, 3), "uint8"), 0)
        sys.exit(state() != before)"""
    assert subprocess.run([sys.executable, "-c", script, DEMO_CLIP, DEMO_GALLERY, tmp_path]).returncode == 0


def test_a_pipeline_shares_a_detector_and_an_embedder_and_takes_their_channels(monkeypatch):
    detector, embedder = reidkit.Detector(channels="bgr"), reidkit.Embedder()
    frame = next(iter(Video(DEMO_CLIP))).to_rgb()
    expected = reidkit.Pipeline(channels="rgb").update(frame, 0)
    monkeypatch.setattr("reidkit.api.frames.open_model", None)
    assert reidkit.Pipeline(detector=detector, model=embedder).update(frame[..., ::-1], 0) == expected != []
    monkeypatch.undo()
    with pytest.raises(reidkit.ReidkitError, match="path of the embedder, got Detector"):
        reidkit.Pipeline(model=detector)
    with pytest.raises(reidkit.ReidkitError, match="give inspector= to the Embedder"):
        reidkit.Pipeline(model=embedder, inspector="none")
