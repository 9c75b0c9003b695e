"""Identities and likely matches on the demo clip, with the bundled models.

demo_boxes.csv is model-labelled: its boxes are the tracker's for every tenth frame, and a model checked on the crops
which tracks are one person. It detects regressions, and is no independent measure of accuracy.
"""

import csv
from pathlib import Path

import numpy as np
import pytest
from footage import DEMO_CLIP

import reidkit
from reidkit.evaluation.tracking_metrics import FrameOverlaps, compute_tracking_metrics
from reidkit.matching import parameters
from reidkit.store.directory import get_tracks_path
from reidkit.tracking.boxes import compute_iou


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo-index")
    reidkit.index(DEMO_CLIP, directory, save_tracks=True, workers=1)
    return directory


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_idf1_on_the_demo_clip(run_directory):
    expected = np.loadtxt(Path(__file__).with_name("demo_boxes.csv"), int, delimiter=",", skiprows=1)
    boxes = np.loadtxt(get_tracks_path(run_directory, DEMO_CLIP.name), delimiter=",")[:, :6]
    boxes[:, 4:] += boxes[:, 2:4]
    identities = {int(row["track"]): int(row["identity"] or 0) for row in read_rows(run_directory / "tracks.csv")}
    frames = []
    for frame in np.unique(expected[:, 0]):
        true_rows, rows = expected[expected[:, 0] == frame], boxes[boxes[:, 0] == frame]
        predicted_ids = np.array([identities[int(track)] for track in rows[:, 1]], int)
        frames.append(FrameOverlaps(true_rows[:, 1], predicted_ids, compute_iou(true_rows[:, 2:] * 1.0, rows[:, 2:])))
    assert compute_tracking_metrics([frames])["IDF1"] >= 94  # about 91 without any link
    confidences = [float(row["confidence"]) for row in read_rows(run_directory / "identities.csv")]
    assert len(confidences) == 7 and min(confidences) > 0.5


def test_likely_matches_exclude_people_who_cooccur_with_the_example(run_directory, monkeypatch):
    """Track 1 co-occurs with one of the two tracks of the person in the red jacket, which excludes both."""
    monkeypatch.setattr(parameters, "LIKELY_RATE", 0.999)
    results = reidkit.search(run_directory, like=f"{DEMO_CLIP.name}#1").results
    example = results[0].sighting
    cooccurring = {result.sighting.identity for result in results[1:] if result.sighting.start_s < example.end_s - 1}
    excluded = [result for result in results if result.sighting.identity in cooccurring]
    assert len(excluded) > len(cooccurring) >= 4
    assert all(result.chance == 1 and not result.likely for result in excluded)
    assert [result.likely for result in results if result.sighting.identity == example.identity] == [True, True]
