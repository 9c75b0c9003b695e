"""HOTA, IDF1 and MOTA, compared with TrackEval on random sequences."""

import os
from importlib import import_module

import numpy as np
import pytest

from reidkit.datasets.sequences import MotSequence
from reidkit.errors import ReidkitError
from reidkit.evaluation.tracking import score_sequences

FRAME_COUNT = 40


@pytest.fixture(scope="module")
def trackeval():
    if os.environ.get("CI"):
        return import_module("trackeval")
    return pytest.importorskip("trackeval", reason="needs trackeval: pip install --no-deps trackeval")


def write_sequence(directory, true_rows, predicted_rows):
    (directory / "gt").mkdir(parents=True)
    for name, rows in (("gt/gt.txt", true_rows), ("result.txt", predicted_rows)):
        (directory / name).write_text("".join(",".join(f"{value:g}" for value in row) + "\n" for row in rows))
    return MotSequence(directory / "img1", directory / "gt/gt.txt", FRAME_COUNT), directory / "result.txt"


def generate_rows(rng, benchmark, detection_rate):
    """A crowd with misses, false positives, identity switches, empty frames and every kind of ignored box."""
    true_rows, predicted_rows = [], []
    positions, predicted_ids = rng.uniform(0, 90, (8, 2)), np.arange(8) * 3
    classes = rng.choice([1, 1, 1, 1, 1, 2, 3, 6, 7, 8, 12], 8)
    for frame in range(1, FRAME_COUNT + 1):
        positions += rng.normal(0, 3, positions.shape)
        if rng.random() < 0.2:
            predicted_ids = np.roll(predicted_ids, 1) + rng.integers(2)
        has_truth, has_predictions = rng.random(2) > 0.1
        for person, position in enumerate(positions):
            box = np.array([*position, 30, 70])
            tail = (-1, -1, -1) if benchmark == "MOT15" else (classes[person], 1)
            if has_truth and rng.random() < 0.9:
                true_rows.append([frame, 7 * person + 1, *box, rng.random() > 0.1, *tail])
            if has_predictions and rng.random() < detection_rate:
                predicted_rows.append([frame, predicted_ids[person], *(box + rng.normal(0, 4, 4)), 1, -1, -1, -1])
    return true_rows, predicted_rows


def score_with_trackeval(trackeval, results, benchmark):
    metrics = {
        "HOTA": trackeval.metrics.HOTA(),
        "IDF1": trackeval.metrics.Identity(),
        "MOTA": trackeval.metrics.CLEAR(),
    }
    scores = {name: {} for name in metrics}
    for sequence, path in results.items():
        dataset = trackeval.datasets.MotChallenge2DBox(
            {
                "GT_FOLDER": str(sequence.truth_path.parent),
                "GT_LOC_FORMAT": "{gt_folder}/gt.txt",
                "TRACKERS_FOLDER": str(path.parent),
                "TRACKERS_TO_EVAL": [""],
                "TRACKER_SUB_FOLDER": "",
                "SKIP_SPLIT_FOL": True,
                "SEQ_INFO": {path.stem: sequence.frame_count},
                "BENCHMARK": benchmark,
            }
        )
        data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("", path.stem), "pedestrian")
        for name, metric in metrics.items():
            scores[name][path] = metric.eval_sequence(data)
    return {name: 100 * np.mean(metric.combine_sequences(scores[name])[name]) for name, metric in metrics.items()}


@pytest.mark.parametrize("benchmark", ["MOT15", "MOT17", "MOT20"])
@pytest.mark.parametrize("detection_rates", [[0.9], [1, 0.6, 0.2], [0.8, 0], [0]])
def test_metrics_equal_trackeval(trackeval, tmp_path, benchmark, detection_rates):
    rng = np.random.default_rng([int(benchmark[3:]), len(detection_rates)])
    results = dict(
        write_sequence(tmp_path / f"{benchmark}-{index}", *generate_rows(rng, benchmark, detection_rate))
        for index, detection_rate in enumerate(detection_rates)
    )
    assert score_sequences(results) == pytest.approx(score_with_trackeval(trackeval, results, benchmark), abs=1e-9)


def test_identity_switch_halfway_gives_the_analytic_values(tmp_path):
    true_rows = [[frame, 1, 0, 0, 10, 20, 1] for frame in range(1, 11)]
    predicted_rows = [[frame, frame > 5, 0, 0, 10, 20, 1] for frame in range(1, 11)]
    metrics = score_sequences(dict([write_sequence(tmp_path, true_rows, predicted_rows)]))
    assert metrics == pytest.approx({"HOTA": 100 * 0.5**0.5, "IDF1": 50, "MOTA": 90})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,0,0,9,9,1", r"frame must be from 1 to seqLength \(40\), got 0"),
        ("1,4,0,0,9,9,1\n1,4,5,5,9,9,1", "frame 1 has several boxes with id 4"),
        ("frame,id", "could not convert string 'frame'"),
        ("1,1,0,0,9,9", "expected rows of numbers"),
        ("1,1,0,0,9,9,1,-1,1", "the class in column 8"),
    ],
)
def test_invalid_ground_truth_is_rejected(tmp_path, text, message):
    sequence, results_path = write_sequence(tmp_path, [], [])
    sequence.truth_path.write_text(text)
    with pytest.raises(ReidkitError, match=rf"gt\.txt: {message}"):
        score_sequences({sequence: results_path})
