import json
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from reidkit.api import evaluate
from reidkit.cli import main
from reidkit.datasets.layouts import open_dataset
from reidkit.evaluation import fusion
from reidkit.evaluation.sheets import GREEN, RED
from reidkit.evaluation.xqda import learn_metric
from reidkit.runtime.card import ModelCard
from reidkit.vectors import l2_normalize


class MeanColorEmbedder:
    device = "cpu"

    def __init__(self, *data):
        self.card = ModelCard("embedder", "<colour>", 16, 8, data=list(data))

    def __call__(self, images):
        return [l2_normalize(images.mean((1, 2)) - 128)]


class WhiteBoxDetector:
    device = "cpu"
    card = ModelCard("detector", "white", 64, 64, min_height=1)

    def __call__(self, images):
        y, x = np.nonzero(images[0, :, :, 0] > 200)
        return [np.array([[[x.min(), y.min(), x.max() + 1, y.max() + 1]]], np.float32), np.ones((1, 1), np.float32)]


@pytest.fixture
def run_eval(monkeypatch):
    def run_eval(runner, data, *options):
        monkeypatch.setattr(evaluate, "open_model", lambda *_: runner)
        return CliRunner().invoke(main, ["eval", "--data", str(data), *map(str, options)])

    return run_eval


def write_images(directory, *patterns, people=12):
    """Each person has a colour of their own."""
    for person, color in enumerate(np.random.default_rng(0).integers(256, size=(people, 3)).tolist()):
        for pattern in patterns:
            path = directory / pattern.format(person)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 16), tuple(color)).save(path)
    return directory


@pytest.fixture
def viper_directory(tmp_path):
    return write_images(tmp_path / "viper", "cam_a/{}_0.bmp", "cam_b/{}_90.bmp")


@pytest.mark.parametrize("option", ["--multi-query", "--lomo", "--rerank"])
def test_all_splits_are_averaged(run_eval, viper_directory, option):
    result = json.loads(
        run_eval(MeanColorEmbedder(), viper_directory, "--json", "--false-match-rate", 0.1, option).stdout
    )
    assert (result["data"], result["splits"], result["queries"]) == ("VIPeR", 10, 6)
    assert [result[name] for name in ("rank1", "rank20", "mAP", "true_match_rate")] == [100] * 4


def test_lomo_learns_its_metric_from_the_training_people_alone(run_eval, tmp_path, monkeypatch):
    data, training_labels = write_images(tmp_path / "viper", "cam_a/{}_0.bmp", "cam_b/{}_90.bmp", people=64), []
    monkeypatch.setattr(
        fusion, "learn_metric", lambda x, people: training_labels.extend(people) or learn_metric(x, people)
    )
    assert json.loads(run_eval(MeanColorEmbedder(), data, "--json", "--lomo", "--split", 3).stdout)["rank1"] == 100
    assert sorted(training_labels) == sorted(sample.person for sample in open_dataset(data, 3).train)


def test_trained_model_is_scored_only_on_its_own_split(run_eval, viper_directory):
    model = MeanColorEmbedder("VIPeR (split 4)")
    result = run_eval(model, viper_directory)
    assert "on VIPeR (split 4)" in result.stdout
    assert "split 4 alone" in result.stderr
    assert run_eval(model, viper_directory, "--split", 5).exit_code == 2


def test_one_camera_set_with_plots(run_eval, tmp_path):
    site = write_images(tmp_path / "site", "{}/a.png", "{}/b.png")
    (site / "0/b.png").rename(site / "spare")
    (site / "1/b.png").rename(site / "0/b.png")
    (site / "spare").rename(site / "1/b.png")
    result = run_eval(MeanColorEmbedder(), f"{site}:test", "--out", tmp_path / "out")
    assert "rank1   83.33 %" in result.stdout  # Two of twelve were swapped, and no image may match itself.
    plot = ElementTree.parse(tmp_path / "out/cmc.svg")
    assert plot.findtext("{*}text") == "<colour> on site:test"
    assert len(plot.find("{*}polyline").get("points").split()) == 50
    with Image.open(tmp_path / "out/ranked.png") as sheet:
        assert [sheet.getpixel((79, 5 + 152 * row)) for row in range(3)] == [RED, RED, GREEN]


def test_failures_name_their_cause(run_eval, viper_directory):
    assert run_eval(MeanColorEmbedder(), viper_directory / "missing").exit_code == 2
    assert "between 0 and 1" in run_eval(MeanColorEmbedder(), viper_directory, "--false-match-rate", "nan").stderr
    (viper_directory / "cam_b/3_90.bmp").write_bytes(b"")
    result = run_eval(MeanColorEmbedder(), viper_directory)
    assert result.exit_code == 1
    assert "3_90.bmp" in result.stderr


def test_detector_on_yolo_labels(run_eval, tmp_path):
    image = np.zeros((100, 200, 3), np.uint8)
    image[20:80, 130:170] = 255
    for directory in ("images", "labels"):
        (tmp_path / directory).mkdir()
    Image.fromarray(image).save(tmp_path / "images/a.png")
    (tmp_path / "labels/a.txt").write_text("0 0.75 0.5 0.2 0.6\n0 0.1 0.5 0.1 0.5\n")
    assert "AP50    50.00 %" in run_eval(WhiteBoxDetector(), tmp_path).stdout
    assert run_eval(WhiteBoxDetector(), tmp_path, "--rerank").exit_code == 2
