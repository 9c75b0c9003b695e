"""The CUDA runner on real ONNX Runtime sessions and bindings, with the CPU in the place of the GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from runtime import tiny

from reidkit.errors import ReidkitError
from reidkit.exporting import engines
from reidkit.runtime import cuda_runner, nvidia
from reidkit.runtime.cuda_runner import CudaRunner
from reidkit.runtime.models import open_model
from reidkit.runtime.onnx_runner import OnnxRunner, start_session


@pytest.fixture
def provider(monkeypatch, tmp_path):
    """Records the sessions that are started on the CUDA provider, and the threads that run each."""
    state = SimpleNamespace(sessions=[], can_capture=True, replacement=lambda content: content)
    to_device = onnxruntime.OrtValue.ortvalue_from_numpy

    def start_on_cpu(content, origin, threads=None, cuda_options=None, dimensions=None):
        if cuda_options is None:
            return start_session(content, origin, threads)
        if cuda_options["enable_cuda_graph"] == "1" and not state.can_capture:
            raise ReidkitError("some nodes are not on the CUDA provider")
        session = start_session(state.replacement(content), origin, threads, None, dimensions)
        session.thread_ids, run = set(), session.run_with_iobinding
        session.run_with_iobinding = lambda binding: session.thread_ids.add(threading.get_ident()) or run(binding)
        state.sessions.append(session)
        return session

    monkeypatch.setenv("REIDKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cuda_runner, "start_session", start_on_cpu)
    monkeypatch.setattr(onnxruntime.OrtValue, "ortvalue_from_numpy", lambda array, *_: to_device(array.copy()))
    monkeypatch.setattr(engines, "require_cuda_provider", lambda: None)
    monkeypatch.setattr(nvidia, "find_gpu", lambda: nvidia.Gpu("Test GPU", "8.9"))
    return state


@pytest.mark.parametrize(
    ("content", "is_served", "batch_sizes"),
    [
        (tiny.build_embedder(), False, [1, 4, 16, 64]),
        (tiny.build_detector(), False, [1, 4, 16]),
        (tiny.build_embedder(), True, [16]),
        (tiny.build_embedder(batch=3), True, [3]),
    ],
    ids=["embedder", "detector", "served", "fixed batch"],
)
def test_each_session_has_one_batch_size_and_one_thread(provider, monkeypatch, content, is_served, batch_sizes):
    monkeypatch.setattr(CudaRunner, "uses_single_batch_size", is_served)
    source = OnnxRunner(content, 1)
    runner = CudaRunner(content, source.card, "")

    def compare_outputs(image_count):
        images = tiny.make_images(image_count, source.card, image_count)
        for actual, expected in zip(runner(images), source(images), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4)

    for image_count in (3, 1, 7, 2, 70, 0, 16):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(compare_outputs, image_count).result()
    assert sorted(session.get_inputs()[0].shape[0] for session in provider.sessions) == batch_sizes
    assert all(len(session.thread_ids) == 1 for session in provider.sessions)


def test_a_graph_that_cannot_be_captured_still_runs(provider, caplog):
    provider.can_capture, source = False, OnnxRunner(tiny.build_embedder(), 1)
    images = tiny.make_images(2, source.card)
    np.testing.assert_allclose(
        CudaRunner(tiny.build_embedder(), source.card, "")(images)[0], source(images)[0], atol=1e-5
    )
    assert "without a CUDA graph" in caplog.text


def test_cuda_runs_fp16_unless_that_fails_the_parity_check(provider, tmp_path, caplog):
    (path := tmp_path / "embedder.onnx").write_bytes(tiny.build_embedder())
    runner = open_model(path, "embedder", "cuda")
    assert (runner.device, runner.card.precision, runner.fingerprint) == ("cuda", "fp16", OnnxRunner(path).fingerprint)

    provider.replacement = lambda content: tiny.build_embedder(seed=9) if b"/fp16" in content else content
    assert open_model(path, "embedder", "cuda").card.precision == "fp32" and "differs from its source" in caplog.text

    provider.replacement = lambda content: tiny.build_embedder(seed=9)
    with pytest.raises(ReidkitError, match="differs from its source"):
        open_model(path, "embedder", "cuda")
