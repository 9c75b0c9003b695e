"""Model cards, their accuracy entries, and `reidkit info`."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image
from runtime import tiny

import reidkit
from reidkit.cli import main
from reidkit.exporting.graph import serialize_with_card
from reidkit.exporting.samples import SAMPLES_DIRECTORY
from reidkit.files import ASSETS
from reidkit.runtime.card import ModelCard

RELEASED_CARD = ModelCard("embedder", "released", 32, 16, accuracy={"validation": {"rank1": 83.0, "mAP": 70.0}})


def save_embedder(path, card=RELEASED_CARD):
    path.write_bytes(serialize_with_card(onnx.load_from_string(tiny.build_embedder()), card))
    return path


@pytest.fixture
def people(tmp_path):
    """Twelve people, each a noisy colour, in three images."""
    generator = np.random.default_rng(0)
    for person_index, colour in enumerate(generator.integers(256, size=(12, 3))):
        (directory := tmp_path / "people" / f"person-{person_index}").mkdir(parents=True)
        for index in range(3):
            image = (colour + generator.normal(0, 90, (32, 16, 3))).clip(0, 255).astype(np.uint8)
            Image.fromarray(image).save(directory / f"{index}.png")
    return f"{tmp_path / 'people'}:test"


@pytest.mark.parametrize("name", ["embedder", "detector", "inspector"])
def test_text_of_a_released_card_is_unchanged_by_reading_it(name):
    """Runs that were made with a training directory store a hash of this text."""
    (text,) = (entry.value for entry in onnx.load(ASSETS / f"{name}.onnx").metadata_props if entry.key == "reidkit")
    assert ModelCard.from_json(text).to_json() == text


def test_only_a_planar_input_needs_format_2():
    planar_card = replace(RELEASED_CARD, input_layout="float-nchw")
    assert [json.loads(card.to_json())["format"] for card in (RELEASED_CARD, planar_card)] == [1, 2]
    assert ModelCard.from_json(planar_card.to_json()) == planar_card


def test_accuracy_is_measured_in_the_written_precision(tmp_path, people):
    source_path, output_path = save_embedder(tmp_path / "source.onnx"), tmp_path / "int8.onnx"
    card = reidkit.export(source_path, output_path, precision="int8", data=people).card
    expected = reidkit.evaluate(output_path, data=people, false_match_rate=0.1)
    assert card == reidkit.read_model_card(output_path) and list(card.accuracy) == ["people:test"]
    entry = card.accuracy["people:test"]
    assert (entry["data"], entry["people"], entry["precision"]) == ("people:test", 12, "int8")
    assert (entry["rank1"], entry["mAP"]) == pytest.approx((expected["rank1"], expected["mAP"]), abs=0.01)
    assert entry["thresholds"][0]["cosine"] == pytest.approx(expected["threshold"], abs=1e-4)
    assert [row["false_match_rate"] for row in entry["thresholds"]] == [0.1]  # under 1,000 impostor pairs


@pytest.mark.parametrize(("precision", "expected_names"), [("fp32", ["validation"]), ("fp16", []), ("int8", [])])
def test_accuracy_is_not_copied_to_another_precision(tmp_path, precision, expected_names):
    result = reidkit.export(save_embedder(tmp_path / "source.onnx"), tmp_path / "output.onnx", precision=precision)
    assert list(result.card.accuracy) == expected_names


def test_accuracy_is_not_measured_on_people_that_the_model_was_trained_on(tmp_path, people):
    source_path = save_embedder(tmp_path / "source.onnx", replace(RELEASED_CARD, data=["people:train"]))
    assert list(reidkit.export(source_path, tmp_path / "output.onnx", data=people).card.accuracy) == ["validation"]


def test_detector_accuracy_is_measured_on_yolo_labels(tmp_path):
    data, box_count = tmp_path / "frames", 0
    (data / "labels").mkdir(parents=True)
    (data / "images").mkdir()
    for name, boxes in list(json.loads((SAMPLES_DIRECTORY / "frame-boxes.json").read_text()).items())[:2]:
        (data / "images" / name).write_bytes((SAMPLES_DIRECTORY / "frames" / name).read_bytes())
        corners = np.reshape(boxes, (-1, 2, 2)) / [480, 300]
        rows = np.hstack([np.zeros((len(boxes), 1)), corners.mean(axis=1), np.ptp(corners, axis=1)])
        np.savetxt((data / "labels" / name).with_suffix(".txt"), rows, "%g")
        box_count += len(boxes)
    entry = reidkit.export(ASSETS / "detector.onnx", tmp_path / "output.onnx", data=data).card.accuracy["frames"]
    assert entry["AP50"] > 70 and entry["people"] == box_count


def test_info_states_the_data_people_and_precision_of_each_entry(tmp_path):
    text = CliRunner().invoke(main, ["info"]).stdout
    assert "on Market-1501 (750 people, fp32)" in text and "Research use only" in text and "INTER_AREA" in text
    # A released INT8 file holds a copy of its source's FP32 metrics.
    path = save_embedder(tmp_path / "int8.onnx", replace(RELEASED_CARD, name="a\x1b[2J", precision="int8"))
    text = CliRunner().invoke(main, ["info", str(path)]).stdout
    assert "rank1 83.0, mAP 70.0 on held-out training data (number of people not recorded, fp32)" in text
    assert "a\\x1b[2J" in text
    values = json.loads(CliRunner().invoke(main, ["info", str(path), "--json"]).stdout)
    assert (values["precision"], values["height"], values["input_layout"]) == ("int8", 32, "uint8-nhwc")
    assert values["accuracy"]["validation"]["precision"] == "fp32"


def test_info_refuses_a_file_without_a_card(tmp_path):
    onnx.save(tiny.build_graph("(float[1] x) => (float[1] y)", "y = Identity(x)"), tmp_path / "other.onnx")
    result = CliRunner().invoke(main, ["info", str(tmp_path / "other.onnx")])
    assert result.exit_code == 2 and "reidkit import" in result.stderr
