"""The two bundled embedders: their names, and which one a run gets. A CPU session poses as the GPU."""

import threading

import pytest
from footage import DEMO_GALLERY
from live_rig import find_free_port

import reidkit
from reidkit.errors import ReidkitError
from reidkit.files import compute_sha256
from reidkit.live.site import read_site
from reidkit.runtime import models, nvidia, pipeline_models
from reidkit.runtime.bundled import EMBEDDER_PATHS, LARGE_EMBEDDER, SMALL_EMBEDDER
from reidkit.runtime.onnx_runner import OnnxRunner
from reidkit.runtime.pipeline_models import Models
from reidkit.store.store import Store, read_settings

FINGERPRINTS = {name: compute_sha256(path) for name, path in EMBEDDER_PATHS.items()}


@pytest.fixture
def gpu(monkeypatch):
    def open_on_gpu(path, device):
        runner = OnnxRunner(path)
        runner.device = device
        return runner

    monkeypatch.setattr(nvidia, "find_gpu", lambda: nvidia.Gpu("Test GPU", "8.9"))
    monkeypatch.setattr(models, "_open_on_gpu", open_on_gpu)
    monkeypatch.setattr(models, "_open_inspector", lambda _: models._load_inspector(None, "cpu"))
    monkeypatch.setattr(pipeline_models, "create_server_config", lambda *_: None)
    monkeypatch.setenv("REIDKIT_NVDEC", "0")


def get_embedder_name(run_directory):
    fingerprint = read_settings(run_directory).model_fingerprint
    return next(name for name in FINGERPRINTS if FINGERPRINTS[name] == fingerprint)


def test_the_device_selects_the_embedder_of_a_new_run_and_a_rerun_keeps_it(gpu, clip, tmp_path, extracted_names):
    for first_device, next_device, expected in (("cpu", "auto", SMALL_EMBEDDER), ("auto", "cpu", LARGE_EMBEDDER)):
        for device in (first_device, next_device):
            reidkit.index(clip, tmp_path / first_device, device=device, workers=1)
            assert get_embedder_name(tmp_path / first_device) == expected
    assert extracted_names == ["a.mp4"] * 2
    reidkit.index(clip, tmp_path / "cpu", reset="model", workers=1)
    assert get_embedder_name(tmp_path / "cpu") == LARGE_EMBEDDER


def test_a_live_run_keeps_its_embedder_until_another_is_named(gpu, tmp_path):
    url, stop = f"rtsp://127.0.0.1:{find_free_port()}/", threading.Event()
    stop.set()

    def restart_run(name, **options):
        reidkit.match_live(url, None, tmp_path / name, stop=stop, keep_unknown=True, workers=1, **options)
        return get_embedder_name(tmp_path / name)

    assert restart_run("a", device="cpu") == restart_run("a") == SMALL_EMBEDDER
    assert restart_run("b") == restart_run("b", device="cpu") == LARGE_EMBEDDER
    assert restart_run("b", model=SMALL_EMBEDDER) == restart_run("b") == SMALL_EMBEDDER


def test_a_gpu_without_a_working_back_end_gets_the_small_embedder(gpu, monkeypatch):
    def fail_to_open(path, device):
        raise ReidkitError("not installed")

    monkeypatch.setattr(models, "_open_on_gpu", fail_to_open)
    assert Models.open_for_device(None, "auto", 1).embedder.fingerprint == FINGERPRINTS[SMALL_EMBEDDER]


def test_the_embedder_of_a_program_gives_the_same_vectors_on_any_device(gpu):
    photos = sorted(DEMO_GALLERY.glob("*/*"))[:2]
    assert reidkit.Embedder()(photos) == pytest.approx(reidkit.Embedder(device="cpu")(photos), abs=1e-4)


def test_every_command_reuses_a_large_runs_vectors(cli, clip, person, tmp_path):
    for command in (
        ["match", clip, "--gallery", DEMO_GALLERY, "--out=run", "--keep-unknown", "--model", LARGE_EMBEDDER],
        ["search", "run", "--like", min(DEMO_GALLERY.glob("*/*"))],
        ["search", "run", "--describe", "red jacket"],
        ["search", "run", "--gallery", DEMO_GALLERY, "--out=results"],
        ["info", LARGE_EMBEDDER],
    ):
        result = cli(*command)
        assert result.exit_code == 0, result.output
    sightings = reidkit.index(clip, tmp_path / "run").sightings
    assert person in {sighting.person for sighting in sightings}
    with Store(tmp_path / "run") as store:
        assert store.get_settings().model == LARGE_EMBEDDER
        assert not store.vectors.list_missing(FINGERPRINTS[LARGE_EMBEDDER])
        assert store.vectors.list_missing(FINGERPRINTS[SMALL_EMBEDDER]) == store.vectors.list_missing("unused model")
    assert get_embedder_name(tmp_path / "results") == LARGE_EMBEDDER


def test_a_site_file_names_a_bundled_embedder(tmp_path):
    config = tmp_path / "site.yaml"
    config.write_text(f"cameras:\n  door: rtsp://127.0.0.1/door\nkeep_unknown: true\nmodel: {LARGE_EMBEDDER}\n")
    assert str(read_site([], config).model) == LARGE_EMBEDDER
