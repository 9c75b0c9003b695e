"""Train a detector and an embedder from random weights, export them, and match a person with them."""

import numpy as np
import pytest
from footage import write_video
from PIL import Image
from training.toy_data import TINY_SETTINGS, draw_person, make_background, write_people, write_scenes

import reidkit

OUTFITS = {
    "red-over-blue": ((220, 30, 30), (30, 30, 220)),
    "green-over-white": ((30, 200, 30), (240, 240, 240)),
    "yellow-over-black": ((230, 230, 30), (10, 10, 10)),
}


def iterate_walk_frames(random, outfit):
    """Yield 3 s in which a person crosses the frame, and then 4 empty seconds."""
    for step in range(70):
        frame = make_background(np.random.default_rng(0))
        if step < 30:
            frame[30:94, 15 + 2 * step : 47 + 2 * step] = draw_person(random, *outfit)
        yield frame


def test_train_export_match(tmp_path):
    network = {"backbone": "test_resnet", "height": 96, "width": 96, "channels": 16}
    settings = {"network": network, "pretrained": False, "canvas": 96, "batch": 8, "epochs": 30, "validation": 0.2}
    settings |= {"optimizer.learning_rate": 0.01, "validations": 1, "device": "cpu"}
    detector = reidkit.train("detector", write_scenes(tmp_path / "scenes"), tmp_path / "detector", settings=settings)
    assert detector.accuracy["validation"]["AP50"] > 70
    people = write_people(tmp_path / "people", person_count=60)
    settings = TINY_SETTINGS | {
        "network.dimensions": 32,
        "pseudo.count": 0,
        "epochs": 10,
        "batch": 32,
        "validations": 1,
    }
    embedder = reidkit.train("ppr-small", people, tmp_path / "embedder", settings=settings)
    assert embedder.accuracy["validation"]["rank1"] > 90
    reidkit.export(tmp_path / "detector", tmp_path / "detector.onnx", data=tmp_path / "scenes/images")
    reidkit.export(tmp_path / "embedder", tmp_path / "embedder.onnx", data=people)

    random = np.random.default_rng(1)
    for name in ("red-over-blue", "yellow-over-black"):
        (tmp_path / "gallery" / name).mkdir(parents=True)
        Image.fromarray(draw_person(random, *OUTFITS[name])).save(tmp_path / "gallery" / name / "1.png")
    frames = [
        frame for name in ("green-over-white", "red-over-blue") for frame in iterate_walk_frames(random, OUTFITS[name])
    ]
    run = reidkit.match(
        write_video(tmp_path / "clip.mp4", frames),
        tmp_path / "gallery",
        tmp_path / "run",
        model=tmp_path / "embedder.onnx",
        detector=tmp_path / "detector.onnx",
        min_height=48,
        false_match_rate=0.1,
    )
    (sighting,) = run.sightings
    assert sighting.person == "red-over-blue"
    assert (sighting.start_s, sighting.end_s) == pytest.approx((7, 10), abs=0.6)
