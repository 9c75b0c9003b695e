"""Fine-tuning keeps the initial weights unless the result is better."""

from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from training.toy_data import write_people, write_scenes

import reidkit
from reidkit.api.export import read_model_card
from reidkit.cli import main
from reidkit.datasets.directories import parse_track_id
from reidkit.datasets.samples import Sample
from reidkit.errors import UsageError
from reidkit.files import ASSETS
from reidkit.networks.detector import DetectorNetwork, DetectorSpec
from reidkit.networks.embedder import EmbedderNetwork, EmbedderSpec
from reidkit.networks.saved import load_network, save_network
from reidkit.reports.harvest_directory import name_crops
from reidkit.runtime.card import ModelCard
from reidkit.training.comparison import compare_embedders
from reidkit.training.embedding import EmbedderTask
from reidkit.training.task import Comparison
from reidkit.training.validation_pairs import list_label_free_pairs
from reidkit.vectors import l2_normalize

INITIAL_CARD = ModelCard("embedder", "initial", 64, 32, data=["public"], terms="open", calibration={"level": 0.5})


class TimedCrop:
    quality = 1.0

    def __init__(self, time):
        self.time = time


def make_track(person, track_number, camera, times, recording="0123abcd"):
    paths = map(Path, name_crops(person, recording, track_number, camera, map(TimedCrop, times)))
    return [Sample(path, person, camera, parse_track_id(path)) for path in paths]


def run_train(recipe, data, directory, **settings):
    options = [f"--set={name}={value}" for name, value in (settings | {"device": "cpu"}).items()]
    result = CliRunner().invoke(main, ["train", recipe, "--data", str(data), "--out", str(directory), *options])
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_same_weights(first_directory, second_directory):
    first, second = (load_network(directory)[0].state_dict() for directory in (first_directory, second_directory))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.fixture
def initial_directory(tmp_path):
    torch.manual_seed(0)
    network = EmbedderNetwork(EmbedderSpec(backbone="test_resnet", height=64, width=32, dimensions=16))
    save_network(tmp_path / "initial", network, INITIAL_CARD)
    return tmp_path / "initial"


def test_label_free_pairs_come_from_one_track_and_from_concurrent_tracks():
    samples = make_track("a", 1, 1, [0, 4])
    samples += make_track("a", 2, 1, [2, 6])  # concurrent, so somebody else despite the label
    samples += make_track("b", 3, 1, [3.9, 9]) + make_track("c", 4, 1, [0, 4], recording="ffffffff")
    (pairs,) = list_label_free_pairs(samples, anchor_count=2)
    assert pairs.genuine.tolist() == [[0, 1]]
    assert pairs.impostor.tolist() == [[0, 2], [0, 3], [1, 2], [1, 3]]
    assert list_label_free_pairs([Sample(Path("a/1.jpg"), "a", 0)] * 2, anchor_count=2) == []


@pytest.mark.parametrize(
    ("person_count", "camera_noise", "crop_noise", "is_better", "reason"),
    [
        (12, 0.2, 0.1, True, "labelled pairs went from"),
        (4, 0.2, 0.1, False, "needs 5 held-out people with two views, got 4"),
        (12, 1.0, 0.1, False, "no significant gain"),
        (12, 0.0, 0.7, False, "on screen together"),  # the labelled pairs improve, but tracks become inconsistent
    ],
)
def test_only_a_significant_gain_without_label_free_harm_is_better(
    person_count, camera_noise, crop_noise, is_better, reason
):
    samples = [
        sample
        for person in range(person_count)
        for camera in (1, 2)
        for sample in make_track(str(person), person, camera, [0, 1, 2])
    ]
    random = np.random.default_rng(0)
    people, cameras, crops = (random.normal(size=(person_count, *shape, 64)) for shape in ((1, 1), (2, 1), (2, 3)))

    def make_embedder(camera_scale, crop_scale):
        vectors = l2_normalize((people + camera_scale * cameras + crop_scale * crops).reshape(-1, 64))
        return lambda rows: vectors[rows]

    comparison = compare_embedders(make_embedder(1.0, 0.1), make_embedder(camera_noise, crop_noise), samples, [])
    assert comparison.is_better == is_better
    assert reason in comparison.reason


def test_a_small_site_keeps_the_initial_weights_and_card(initial_directory, tmp_path):
    data = write_people(tmp_path / "site", person_count=12)
    for _ in range(2):  # the second call finds a finished run
        output = run_train("site-embedder", data, tmp_path / "run", start_from=initial_directory, epochs=2)
        assert output.startswith("Kept the initial weights") and "needs 5 held-out people" in output
    assert_same_weights(tmp_path / "run", initial_directory)
    card = load_network(tmp_path / "run")[1]
    assert (card.data, card.terms, card.calibration) == (["public"], "open", {"level": 0.5})


def test_kept_bundled_weights_keep_their_calibration(tmp_path):
    settings = {"max_steps": 1, "batch": 4, "device": "cpu"}
    card = reidkit.train("site-embedder", write_people(tmp_path / "site"), tmp_path / "run", settings=settings)
    assert card.calibration and card.calibration == read_model_card(ASSETS / "embedder.onnx").calibration


def test_a_real_gain_replaces_the_initial_weights(initial_directory, tmp_path):
    data = write_people(tmp_path / "site", person_count=60)
    for path in list(data.glob("*/*.png")):  # camera 1 swaps red and blue, which the initial weights cannot know
        camera = int(path.stem) % 2
        image = np.asarray(Image.open(path))[..., :: -1 if camera else 1]
        Image.fromarray(image).save(path.with_name(f"0_c{camera}_{path.name}"))
        path.unlink()
    settings = {"start_from": initial_directory, "epochs": 12, "validations": 1, "optimizer.learning_rate": 0.003}
    output = run_train("site-embedder", data, tmp_path / "run", **settings, augment="{}")
    assert output.startswith("Training improved on the initial weights")
    assert load_network(tmp_path / "run")[1].recipe["steps_trained"] > 0


def test_a_later_rejection_keeps_the_earlier_improvement(initial_directory, tmp_path, monkeypatch):
    outcomes = iter([False, True, False])
    monkeypatch.setattr(EmbedderTask, "compare_with", lambda *_: Comparison(next(outcomes), "reason"))
    settings = {"start_from": initial_directory, "max_steps": 3, "validations": 3, "device": "cpu"}
    card = reidkit.train("site-embedder", write_people(tmp_path / "site"), tmp_path / "run", settings=settings)
    assert card.recipe["steps_trained"] == 2


def test_a_detector_that_does_not_improve_is_not_replaced(tmp_path):
    torch.manual_seed(0)
    network = DetectorNetwork(DetectorSpec(backbone="test_resnet", height=96, width=96, channels=8))
    save_network(tmp_path / "initial", network, ModelCard("detector", "initial", 96, 96))
    data = write_scenes(tmp_path / "scenes", scene_count=12)
    settings = {"start_from": tmp_path / "initial", "max_steps": 1, "canvas": 64, "batch": 2}
    assert "the validation AP50 went from" in run_train("site-detector", data, tmp_path / "run", **settings)
    assert_same_weights(tmp_path / "run", tmp_path / "initial")


def test_require_improvement_needs_start_from(tmp_path):
    with pytest.raises(UsageError, match="set start_from too"):
        reidkit.train("site-embedder", tmp_path, tmp_path / "run", settings={"start_from": None})
