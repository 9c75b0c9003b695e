import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runtime import tiny

from reidkit.errors import ReidkitError, UsageError
from reidkit.runtime import nvidia, parity
from reidkit.runtime.batching import DynamicBatcher
from reidkit.runtime.models import open_model
from reidkit.runtime.onnx_runner import OnnxRunner, start_session

DYNAMIC, FIXED = OnnxRunner(tiny.build_embedder(), threads=1), OnnxRunner(tiny.build_embedder(batch=4), threads=1)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 300))
def test_any_number_of_images_gives_the_same_vectors_with_a_fixed_batch(image_count):
    images = tiny.make_images(image_count, DYNAMIC.card)
    assert DYNAMIC(images)[0].shape == (image_count, 16)
    np.testing.assert_allclose(FIXED(images)[0], DYNAMIC(images)[0], atol=1e-5)


@pytest.mark.parametrize("images", [np.zeros((1, 32, 16, 3), np.float32), np.zeros((1, 16, 32, 3), np.uint8)])
def test_images_outside_the_contract_are_refused(images):
    with pytest.raises(ValueError, match="takes uint8"):
        DYNAMIC(images)


def test_unusable_models_are_named(tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    (tmp_path / "detector.onnx").write_bytes(tiny.build_detector())
    model = onnx.load_from_string(tiny.build_embedder())
    model.metadata_props[0].value = '{"format": 99}'
    onnx.save(model, tmp_path / "newer.onnx")
    model.metadata_props[0].value = '{"format": 1, "kind": "emb'
    onnx.save(model, tmp_path / "damaged.onnx")
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "foreign.onnx")
    for name, error_type, pattern in [
        ("missing", UsageError, "no such model"),
        ("text", ReidkitError, "cannot be loaded"),
        ("detector", UsageError, "this is a detector"),
        ("foreign", UsageError, "reidkit import"),
        ("newer", ReidkitError, "upgrade reidkit"),
        ("damaged", ReidkitError, "card is damaged"),
    ]:
        with pytest.raises(error_type, match=f"{name}.onnx.*{pattern}"):
            open_model(tmp_path / f"{name}.onnx", "embedder", "cpu")


@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_missing_device_is_an_error(monkeypatch, device):
    monkeypatch.setattr(nvidia, "find_gpu", lambda: None)
    with pytest.raises(ReidkitError, match="no NVIDIA GPU"):
        open_model(None, "embedder", device)
    assert open_model(None, "embedder", "auto").device == "cpu"


@pytest.mark.skipif(bool(nvidia.find_gpu()), reason="needs a machine without a GPU")
def test_onnx_runtime_does_not_fall_back_to_the_cpu():
    with pytest.raises(ReidkitError, match=r"CUDA|cuda"):
        start_session(tiny.build_embedder(), "tiny", cuda_options={})


@pytest.mark.parametrize("fails", [False, True])
def test_calls_that_arrive_during_a_batch_share_the_next(fails):
    batch_sizes, started, release = [], threading.Event(), threading.Event()

    class BlockingRunner:
        card, fingerprint, device = DYNAMIC.card, "", "cuda"

        def __call__(self, images):
            batch_sizes.append(len(images))
            started.set()
            release.wait()
            if fails and len(batch_sizes) == 2:
                raise ReidkitError("the GPU failed")
            return DYNAMIC(images)

    batcher = DynamicBatcher(BlockingRunner())
    batches = [tiny.make_images(image_count, DYNAMIC.card, seed=image_count) for image_count in (1, 2, 0, 5)]
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(batcher, batches[0])]
        started.wait()
        futures += [pool.submit(batcher, batch) for batch in batches[1:]]
        while len(batcher._pending) < 3:
            release.wait(0.001)
        release.set()
    assert batch_sizes == [1, 7]
    for index, (batch, future) in enumerate(zip(batches, futures, strict=True)):
        if fails and index:
            assert isinstance(future.exception(), ReidkitError)
        else:
            np.testing.assert_allclose(future.result()[0], DYNAMIC(batch)[0], atol=1e-5)
    assert len(batcher(batches[1])[0]) == 2


@pytest.mark.parametrize("corrupt", [lambda v: v * 1.1, lambda v: v[::-1], lambda v: v * np.nan, lambda v: v[:, :8]])
def test_parity_catches_wrong_vectors(corrupt):
    expected = DYNAMIC(tiny.make_images(6, DYNAMIC.card))
    assert parity.compare_outputs(expected, expected, "fp32")[1] is None
    assert parity.compare_outputs(expected, [corrupt(expected[0])], "fp16")[1]


def test_box_parity_ignores_order_and_catches_moved_lost_and_new_boxes():
    boxes = np.array([[[x, 0, x + 20, 50] for x in range(0, 300, 30)]], np.float32)
    scores = np.array([[0.9, 0.8, 0.7, 0.6, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01]], np.float32)

    def find_fault(actual_boxes, actual_scores):
        return parity.compare_outputs([boxes, scores], [actual_boxes, actual_scores], "int8")[1]

    assert find_fault(boxes[:, ::-1], scores[:, ::-1]) is None
    assert "overlap" in find_fault(boxes + 5, scores)
    assert find_fault(boxes, np.where(np.arange(10) == 3, 0.1, scores))
    assert find_fault(boxes, np.where(np.arange(10) == 8, 0.7, scores))
