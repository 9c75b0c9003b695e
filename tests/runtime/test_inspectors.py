"""The crop inspector can be switched off or replaced, and a run records the terms of its models."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest
from footage import DEMO_GALLERY

import reidkit
from reidkit.errors import UsageError
from reidkit.exporting.graph import serialize_with_card
from reidkit.files import ASSETS, compute_sha256
from reidkit.live.site import read_site
from reidkit.media.photo import read_photo
from reidkit.runtime import models
from reidkit.runtime.models import attach_inspector, get_inspector, open_model
from reidkit.runtime.pipeline_models import Models
from reidkit.runtime.worker_config import create_worker_configs
from reidkit.store.store import Store
from reidkit.tracking.embedding import embed_crops
from reidkit.tracking.inspector import FULL_BODY
from reidkit.web.services.workspace import Workspace

PERSON = read_photo(min(DEMO_GALLERY.glob("red-and-navy/*")))
TORSO = PERSON[: len(PERSON) // 2]


def copy_with_terms(kind, directory):
    card = replace(open_model(None, kind, "cpu").card, name=f"own {kind}", terms="CC0 <b>")
    (path := directory / f"{kind}.onnx").write_bytes(serialize_with_card(onnx.load(ASSETS / f"{kind}.onnx"), card))
    return path


def list_terms(run):
    return [(entry["kind"], entry["terms"].split()[0]) for entry in run.model_terms]


def test_only_another_inspector_changes_the_fingerprint_and_none_assumes_a_full_body(tmp_path):
    embedder = open_model(None, "embedder", "cpu")
    choices = None, "none", copy_with_terms("inspector", tmp_path)
    default, disabled, replaced = (attach_inspector(embedder, choice) for choice in choices)
    assert default.fingerprint == compute_sha256(ASSETS / "embedder.onnx")
    assert len({default.fingerprint, disabled.fingerprint, replaced.fingerprint}) == 3
    assert np.array_equal(embed_crops(disabled, [TORSO]), embed_crops(embedder, [TORSO], [FULL_BODY]))
    assert np.array_equal(embed_crops(replaced, [TORSO]), embed_crops(default, [TORSO]))
    assert not np.allclose(embed_crops(disabled, [TORSO]), embed_crops(default, [TORSO]), atol=0.01)


@pytest.mark.parametrize(
    ("inspector", "pattern"),
    [("off", "off: no such model.*'none'"), (False, "path or 'none'"), (ASSETS / "embedder.onnx", "is an embedder")],
)
def test_an_invalid_inspector_is_refused(inspector, pattern):
    with pytest.raises(UsageError, match=pattern):
        reidkit.Embedder(inspector=inspector)


@pytest.mark.parametrize("server", ["", "cpu"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_worker_uses_the_same_inspector_with_and_without_the_server(monkeypatch, tmp_path, server, is_replaced):
    monkeypatch.setenv("REIDKIT_INFERENCE_SERVER", server)
    inspector = copy_with_terms("inspector", tmp_path) if is_replaced else "none"
    expected = attach_inspector(open_model(None, "embedder", "cpu"), inspector)
    with (
        Models.open(None, None, "cpu", 1, inspector=inspector) as parent,
        create_worker_configs(parent, 1)[0].open_models() as worker,
    ):
        assert worker.embedder.fingerprint == expected.fingerprint
        assert get_inspector(worker.embedder).card == get_inspector(expected).card
        assert embed_crops(worker.embedder, [TORSO]) == pytest.approx(embed_crops(expected, [TORSO]), abs=1e-5)


@pytest.mark.parametrize(("text", "expected"), [("none", "none"), ("own.onnx", "{}/own.onnx")])
def test_a_site_file_selects_the_inspector(tmp_path, text, expected):
    (config := tmp_path / "site.yaml").write_text(
        f"cameras:\n  door: rtsp://127.0.0.1/door\nkeep_unknown: true\ninspector: {text}\n"
    )
    assert str(read_site([], config).inspector) == expected.format(tmp_path)


def test_concurrent_first_calls_share_one_inspector(monkeypatch):
    monkeypatch.setattr(models, "_open_inspector", cache(models._open_inspector.__wrapped__))
    embedder = open_model(None, "embedder", "cpu")
    with ThreadPoolExecutor(8) as executor:
        inspectors = list(executor.map(get_inspector, [embedder] * 8))
    assert all(inspector is inspectors[0] for inspector in inspectors)


def test_no_command_opens_a_bundled_model_for_a_run_that_has_its_own(cli, clip, person, tmp_path, monkeypatch):
    own_models = [f"--detector={copy_with_terms('detector', tmp_path)}", "--inspector=none"]
    own_models.append(f"--model={copy_with_terms('embedder', tmp_path)}")
    monkeypatch.setattr(models, "ASSETS", tmp_path / "missing")
    monkeypatch.setattr(models, "_open_inspector", models._open_inspector.__wrapped__)
    for command in (
        ["match", clip, "--gallery", DEMO_GALLERY, "--out=run", "--keep-unknown", "--workers=1", *own_models],
        ["index", clip, "--out=run"],
        ["search", "run", "--like", min(DEMO_GALLERY.glob("*/*"))],
        ["pack", "run", "--person", person, "--out=pack.zip", "--blur-others"],
        ["gallery", "list", "--gallery", DEMO_GALLERY, *own_models],
        ["harvest", clip, "--out=crops", "--workers=1", *own_models],
    ):
        result = cli(*command)
        assert result.exit_code == 0, result.output
    workspace = Workspace(tmp_path / "run")
    assert workspace.get_embedder().fingerprint == workspace.get_settings().model_fingerprint
    assert list_terms(reidkit.search("run", DEMO_GALLERY, "found")) == [("detector", "CC0"), ("embedder", "CC0")]
    report = (tmp_path / "run/report.html").read_text()
    assert "own detector”, terms: CC0 &lt;b&gt;" in report and "Research use" not in report


def test_another_inspector_extracts_again_and_the_earlier_terms_remain(clip, tmp_path, extracted_names):
    bundled_terms = [(kind, "Research") for kind in ("detector", "embedder", "inspector")]
    directory = tmp_path / "run"
    assert list_terms(reidkit.index(clip, directory)) == bundled_terms
    run = reidkit.index(clip, directory, inspector=(inspector := copy_with_terms("inspector", tmp_path)))
    assert len(extracted_names) == 2 and list_terms(run) == [*bundled_terms[:2], ("inspector", "CC0"), bundled_terms[2]]
    shutil.move(inspector, tmp_path / "moved.onnx")
    with pytest.raises(UsageError, match="--reset inspector"):
        reidkit.index(clip, directory)


def test_the_embedder_of_a_run_without_recorded_terms_is_not_forgotten(clip, tmp_path):
    reidkit.index(clip, directory := tmp_path / "run")
    with Store(directory) as store, store.transaction():
        store.put_settings(model_terms=[])
    run = reidkit.index(clip, directory, model=copy_with_terms("embedder", tmp_path))
    assert run.model_terms[-1]["terms"] == "not recorded"
