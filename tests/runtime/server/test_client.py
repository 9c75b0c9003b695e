"""The real server process, with tiny models on the CPU behind it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import find_processes
from runtime import tiny

from reidkit.errors import ReidkitError, UsageError
from reidkit.runtime.models import ModelPaths, get_inspector
from reidkit.runtime.onnx_runner import OnnxRunner
from reidkit.runtime.pipeline_models import Models, create_server_config
from reidkit.runtime.server.protocol import MIN_CANDIDATE_SCORE
from reidkit.tracking.parameters import MIN_SCORE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the inference server needs Linux")
EMBEDDER, DETECTOR = OnnxRunner(tiny.build_embedder(), 1), OnnxRunner(tiny.build_detector(), 1)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    (directory / "detector.onnx").write_bytes(tiny.build_detector())
    (directory / "embedder.onnx").write_bytes(tiny.build_embedder())
    return directory / "detector.onnx", directory / "embedder.onnx"


def connect_models(paths, **changes):
    return Models.connect(replace(create_server_config(ModelPaths(*paths), "cpu", has_gpu=True), **changes), 1)


def list_servers():
    return find_processes(psutil.Process(), "run_server")


def assert_embeds(models, image_count, seed=0):
    images = tiny.make_images(image_count, EMBEDDER.card, seed)
    np.testing.assert_allclose(models.embedder(images)[0], EMBEDDER(images)[0], atol=1e-5)


def test_concurrent_clients_share_one_server_and_get_their_own_outputs(paths):
    with connect_models(paths) as models, ThreadPoolExecutor(4) as pool:
        clients = [models, *(Models.connect(models.client.config, 1) for _ in range(3))]

        @settings(derandomize=True, deadline=None, max_examples=20)
        @given(st.lists(st.sampled_from([0, 1, 2, 7, 64, 1366, 3000]), min_size=4, max_size=4))
        def check_counts(image_counts):
            list(pool.map(assert_embeds, clients, image_counts, range(4)))

        check_counts()
        assert len(list_servers()) == 1 and get_inspector(models.embedder).card.kind == "inspector"
    assert not list_servers()


def open_low_scoring_detector(config):
    class LowScoringDetector(OnnxRunner):
        def __call__(self, images):
            boxes, scores = super().__call__(images)
            return [boxes, scores**4]

    return [LowScoringDetector(config.paths[0]), EMBEDDER, EMBEDDER]


@pytest.mark.parametrize("image_count", [1, 456])  # The buffer holds 455.
def test_only_candidates_that_the_tracker_could_use_are_returned(paths, image_count):
    images = tiny.make_images(image_count, DETECTOR.card)
    with connect_models(paths, opener="runtime.server.test_client:open_low_scoring_detector") as models:
        boxes, scores = models.detector(images)
    expected_boxes, expected_scores = DETECTOR(images)
    is_expected = expected_scores**4 >= MIN_CANDIDATE_SCORE
    assert 0 < np.count_nonzero(scores[-1]) < expected_scores.shape[1] and MIN_CANDIDATE_SCORE <= MIN_SCORE
    np.testing.assert_allclose(boxes[scores >= MIN_CANDIDATE_SCORE], expected_boxes[is_expected], atol=1e-4)


def test_a_call_survives_the_servers_death_but_not_a_changed_model(paths, tmp_path):
    embedder_path = shutil.copy(paths[1], tmp_path / "embedder.onnx")
    with connect_models((paths[0], embedder_path)) as models:
        list_servers()[0].kill()
        assert_embeds(models, 3)
        embedder_path.write_bytes(tiny.build_embedder(seed=5))
        list_servers()[0].kill()
        with pytest.raises(ReidkitError, match="has changed while it was in use"):
            assert_embeds(models, 3)


def open_failing_embedder(config):
    class FailingEmbedder(OnnxRunner):
        def __call__(self, images):
            raise ReidkitError("an illegal memory access")

    return [DETECTOR, FailingEmbedder(config.paths[1]), EMBEDDER]


def test_a_model_that_keeps_failing_is_reported_after_three_attempts(paths, caplog):
    models = connect_models(paths, opener="runtime.server.test_client:open_failing_embedder")
    with models, pytest.raises(ReidkitError, match="3 times in a row; an illegal memory access"):
        assert_embeds(models, 1)
    assert caplog.text.count("reconnecting") == 2


def test_an_error_while_loading_keeps_its_type_and_leaves_no_server(paths):
    with pytest.raises(UsageError, match="this is an embedder"):
        connect_models((paths[1], paths[1]))
    assert not list_servers()


def test_each_gpu_has_its_own_server(paths, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    with connect_models(paths) as models:
        clients = []
        for gpu_id in "233":
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpu_id)
            clients.append(Models.connect(models.client.config, 1))
        assert sorted(server.environ()["CUDA_VISIBLE_DEVICES"] for server in list_servers()) == ["2,3", "3"]
        for client in clients:
            client.close()


def test_full_shared_memory_names_dockers_option(tmp_path):
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=3m tmpfs /dev/shm"
    if not shutil.which("unshare") or subprocess.run([*in_namespace, mount], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    command = [*in_namespace, f'{mount} && exec "$0" -m reidkit demo', sys.executable]
    environment = os.environ | {"REIDKIT_INFERENCE_SERVER": "cpu"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 1 and "3 MB in all" in result.stderr and "--shm-size" in result.stderr
    assert "Traceback" not in result.stderr
