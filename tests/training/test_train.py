import csv
import json
import socket
import subprocess
import sys

import pytest
import timm
import torch
from click.testing import CliRunner
from processes import wait_while_running
from safetensors.torch import load_file
from training.toy_data import TINY_SETTINGS, write_people, write_scenes

import reidkit
from reidkit.cli import main
from reidkit.errors import UsageError
from reidkit.files import get_bundled_directory
from reidkit.settings import read_yaml
from reidkit.training import loop
from reidkit.training.embedding import EmbedderTask
from reidkit.training.recipe import read_recipe

CAN_SETTINGS = TINY_SETTINGS | {"network.dimensions": 16, "pretrain.epochs": 1}
BASELINE_SETTINGS = TINY_SETTINGS | {"network.dimensions": 16, "pseudo.count": 0}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return write_people(tmp_path_factory.mktemp("data") / "people")


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return write_people(tmp_path_factory.mktemp("data") / "pool", person_count=5, seed=1)


def read_weights(directory):
    return load_file(directory / "model.safetensors")


def read_log(directory):
    return list(csv.DictReader((directory / "log.csv").read_text().splitlines()))


def build_arguments(recipe, data, output_directory, settings):
    set_options = [item for name, value in settings.items() for item in ("--set", f"{name}={value}")]
    return ["train", recipe, "--data", str(data), "--out", str(output_directory), *set_options]


def test_can_with_ppr_runs_every_stage(people, pool, tmp_path):
    card = reidkit.train("can-small", people, tmp_path, pool, CAN_SETTINGS | {"pseudo.count": 6})
    for stage in (tmp_path / "pretrain", tmp_path / "baseline", tmp_path):
        assert {"model.safetensors", "log.csv", "curves.png"} <= {path.name for path in stage.iterdir()}
    assert (tmp_path / "glimpses.png").exists()
    assert (tmp_path / "pseudo-positives.png").exists()
    assert len((tmp_path / "pseudo-positives.csv").read_text().splitlines()) == 1 + 6
    assert int(read_log(tmp_path)[-1]["step"]) > int(read_log(tmp_path / "baseline")[-1]["step"])
    assert card.accuracy["validation"]["mAP"] in [round(float(row["validation/mAP"]), 2) for row in read_log(tmp_path)]
    assert card.accuracy["validation"]["people"] == 2  # a quarter of the 10 training people
    assert str(people.parent) not in card.to_json()


def test_a_frozen_backbone_keeps_its_pretrained_weights(people, tmp_path):
    reidkit.train(
        "can-small", people, tmp_path, settings=CAN_SETTINGS | {"freeze_backbone": True, "loss.identification": 0}
    )
    before, after = read_weights(tmp_path / "pretrain"), read_weights(tmp_path)
    names = [name for name in after if name.startswith("backbone")]
    assert names
    assert all(torch.equal(before[name], after[name]) for name in names)


def test_a_killed_run_resumes_to_the_same_weights(people, tmp_path):
    settings = BASELINE_SETTINGS | {"epochs": 6, "validations": 1}
    command = [sys.executable, "-m", "reidkit", *build_arguments("ppr-small", people, tmp_path / "killed", settings)]
    with subprocess.Popen([*command, "--set", "checkpoint_seconds=0"], stderr=subprocess.DEVNULL) as process:
        wait_while_running((tmp_path / "killed/log.csv").exists, process)
        process.kill()
    assert (tmp_path / "killed/checkpoint.safetensors").exists()
    for name in ("killed", "reference"):
        reidkit.train("ppr-small", people, tmp_path / name, settings=settings)
    torch.testing.assert_close(read_weights(tmp_path / "killed"), read_weights(tmp_path / "reference"), rtol=0, atol=0)


def test_two_processes_share_an_epoch(people, pool, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    settings = BASELINE_SETTINGS | {"pseudo.count": 4, "validation": 0}
    command = [*build_arguments("ppr-small", f"{people}:train", tmp_path, settings), "--unlabeled", str(pool)]
    result = subprocess.run(
        [sys.executable, "-m", *torchrun, "-m", "reidkit", *command], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Trained") == 1
    assert read_log(tmp_path / "baseline")[-1]["step"] == "6"  # 2 epochs of 48 images, 2 x 8 at a time


def test_fine_tuning_distillation_and_mining_from_an_earlier_run(people, pool, tmp_path):
    first = reidkit.train("ppr-small", people, tmp_path / "first", settings=BASELINE_SETTINGS)
    tuning_settings = {
        "start_from": tmp_path / "first",
        "max_steps": 1,
        "optimizer.learning_rate": 1e-9,
        "device": "cpu",
        "validation": 0,
    }
    tuned = reidkit.train("site-embedder", pool, tmp_path / "tuned", settings=tuning_settings)
    name = "head.project.weight"
    torch.testing.assert_close(read_weights(tmp_path / "tuned")[name], read_weights(tmp_path / "first")[name])
    assert set(first.data) < set(tuned.data)

    teacher = {"teacher": {"model": tmp_path / "first", "made_up": 4, "bank": 8}, "seed": 1}
    mining_settings = {"pseudo": {"count": 3, "miner": tmp_path / "first"}}
    reidkit.train("ppr-small", people, tmp_path / "student", pool, BASELINE_SETTINGS | teacher | mining_settings)
    assert float(read_log(tmp_path / "student")[-1]["loss/teacher's vectors"]) > 0
    assert not (tmp_path / "student/baseline").exists()


def test_a_directory_with_other_content_is_refused(people, pool, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(UsageError, match="neither empty nor a training run"):
        reidkit.train("ppr-small", people, tmp_path, settings=BASELINE_SETTINGS)
    one_step_settings = BASELINE_SETTINGS | {"max_steps": 1}
    reidkit.train("ppr-small", people, tmp_path / "run", settings=one_step_settings)
    with pytest.raises(UsageError, match="differs in seed"):
        reidkit.train("ppr-small", people, tmp_path / "run", settings=one_step_settings | {"seed": 3})
    with pytest.raises(UsageError, match="differs in data"):
        reidkit.train("ppr-small", pool, tmp_path / "run", settings=one_step_settings)


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("can-smal", {}, "did you mean can-small?"),
        ("can-small", {"loss.margn": 1}, "unknown setting 'margn'; did you mean 'margin'?"),
        ("can-small", {"epochs": "many"}, "epochs: Input should be a valid number"),
        ("can-small", {"network.glimpses": 4}, "joined must name glimpses from 1 to 4"),
        ("ppr-small", {}, "give --unlabeled"),
        ("embedder", {}, "teacher.model"),
        ("ppr-small", BASELINE_SETTINGS | {"memory_gb": "1e-6"}, "raise memory_gb"),
    ],
)
def test_invalid_settings_give_a_one_line_error(people, tmp_path, recipe, settings, message):
    result = CliRunner().invoke(main, build_arguments(recipe, people, tmp_path, settings))
    assert result.exit_code == 2
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("path", sorted(get_bundled_directory("configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_recipes_parse_identically_with_crlf_and_bom(path, tmp_path):
    (tmp_path / path.name).write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    recipe = read_recipe(path, {})
    assert read_recipe(tmp_path / path.name, {}) == recipe
    assert recipe.optimizer.learning_rate == float(read_yaml(path)["optimizer"]["learning_rate"])


def test_keep_interpolates_with_the_initial_weights_without_affecting_training(people, tmp_path):
    reidkit.train("ppr-small", people, tmp_path / "first", settings=BASELINE_SETTINGS)
    settings = {"start_from": tmp_path / "first", "epochs": 2, "batch": 16, "validation": 0, "device": "cpu"}
    for name, keep in (("reference", 0), ("averaged", 0.25)):
        reidkit.train("embedder-refine", people, tmp_path / name, settings=settings | {"keep": keep})
    first, unaveraged, averaged = (read_weights(tmp_path / name) for name in ("first", "reference", "averaged"))
    assert not torch.allclose(first["head.project.weight"], unaveraged["head.project.weight"])
    for name in (name for name in first if first[name].is_floating_point()):
        torch.testing.assert_close(averaged[name], 0.25 * first[name] + 0.75 * unaveraged[name])
    with pytest.raises(UsageError, match="set start_from too"):
        reidkit.train("ppr-small", people, tmp_path / "none", settings=BASELINE_SETTINGS | {"keep": 0.5})


def test_fine_tuning_initializes_the_classifier_with_centroids(people, tmp_path):
    settings = {"max_steps": 1, "augment": {}, "loss.smoothing": 0, "batch": 32, "validation": 0, "device": "cpu"}
    reidkit.train("embedder-refine", people, tmp_path, settings=settings)
    assert float(read_log(tmp_path)[0]["loss/identification"]) < 1.5  # a random classifier gives log(person_count)


@pytest.mark.parametrize(("last_map", "expected_map"), [(60.0, 60.0), (20.0, 70.0)])
def test_earlier_weights_are_kept_only_if_significantly_better(people, tmp_path, monkeypatch, last_map, expected_map):
    scores = iter([70.0, last_map])
    monkeypatch.setattr(EmbedderTask, "validate", lambda task, network: {"mAP": next(scores)})
    assert (
        reidkit.train("ppr-small", people, tmp_path, settings=BASELINE_SETTINGS).accuracy["validation"]["mAP"]
        == expected_map
    )


def test_a_run_that_predates_a_setting_resumes(people, tmp_path):
    one_step_settings = BASELINE_SETTINGS | {"max_steps": 1}
    first = reidkit.train("ppr-small", people, tmp_path, settings=one_step_settings)
    stored = json.loads((tmp_path / "run.json").read_text())
    del stored["identity"]["augment"]["grey"]
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert reidkit.train("ppr-small", people, tmp_path, settings=one_step_settings) == first


def test_self_distillation_loss_increases_with_degraded_views(people, tmp_path):
    reidkit.train("ppr-small", people, tmp_path / "start", settings=BASELINE_SETTINGS | {"epochs": 12})
    settings = {"start_from": tmp_path / "start", "teacher.model": tmp_path / "start", "max_steps": 1, "validation": 0}
    losses = []
    for name, augment in (("reference", {}), ("degraded", {"partial": 1, "grey": 1})):
        reidkit.train("embedder-views", people, tmp_path / name, settings=settings | {"batch": 48, "augment": augment})
        losses.append(float(read_log(tmp_path / name)[0]["loss/teacher's vectors"]))
    assert losses[0] < losses[1]


@pytest.fixture
def imagenet_downloads(monkeypatch):
    """The names of the models whose ImageNet weights were requested. Their stand-in weights are all 0.01."""
    names, create_model = [], timm.create_model

    def create_model_offline(name, pretrained, **options):
        model = create_model(name, pretrained=False, **options)
        if pretrained:
            names.append(name)
            for parameter in model.parameters():
                torch.nn.init.constant_(parameter, 0.01)
        return model

    monkeypatch.setattr(timm, "create_model", create_model_offline)
    return names


@pytest.mark.parametrize(
    ("recipe", "settings", "stages"),
    [("can-small", CAN_SETTINGS, ["pretrain", "baseline", "."]), ("ppr-small", BASELINE_SETTINGS, ["baseline", "."])],
)
def test_all_stages_start_from_one_imagenet_download(
    people, pool, tmp_path, imagenet_downloads, recipe, settings, stages
):
    settings = settings | {"pretrained": True, "pseudo.count": 2, "max_steps": 1, "optimizer.learning_rate": 1e-9}
    if "pretrain" in stages:
        settings["pretrain.learning_rate"] = 1e-9
    for _ in range(2):  # the second call finds a finished run
        reidkit.train(recipe, people, tmp_path, pool, settings)
        assert imagenet_downloads == ["test_resnet"]
    for stage in stages:
        weight = read_weights(tmp_path / stage)["backbone.model.bn1.weight"]
        torch.testing.assert_close(weight, torch.full_like(weight, 0.01))


@pytest.mark.parametrize("recipe", ["can-small", "ppr-small", "detector"])
def test_a_resumed_run_downloads_no_imagenet_weights(people, tmp_path, monkeypatch, imagenet_downloads, recipe):
    data, settings = people, CAN_SETTINGS if recipe == "can-small" else BASELINE_SETTINGS
    if recipe == "detector":
        data, settings = write_scenes(tmp_path / "scenes", scene_count=8), TINY_SETTINGS | {"canvas": 64, "batch": 2}
    settings = settings | {"pretrained": True, "max_steps": 2, "checkpoint_seconds": 0}

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "write_log", raise_interrupt)  # follows the first checkpoint
        reidkit.train(recipe, data, tmp_path / "run", settings=settings)
    reidkit.train(recipe, data, tmp_path / "run", settings=settings)
    assert read_log(tmp_path / "run")[-1]["step"] == "2"
    assert imagenet_downloads == ["test_resnet"]


def test_train_and_export_end_with_their_result(people, tmp_path):
    """Native extensions such as Triton's print leak reports at exit, if garbage collection is skipped."""
    train_arguments = build_arguments("ppr-small", people, tmp_path / "run", BASELINE_SETTINGS | {"max_steps": 1})
    export_arguments = ["export", tmp_path / "run", "--out", tmp_path / "model.onnx"]
    for arguments, expected in ((train_arguments, "Trained ppr-small"), (export_arguments, "model.onnx")):
        command = [sys.executable, "-m", "reidkit", *arguments]
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout
        assert "nanobind" not in output
        assert expected in output.splitlines()[-1]
