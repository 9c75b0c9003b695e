"""Running an ONNX graph on ONNX Runtime's CUDA provider, with I/O binding and a CUDA graph for each batch size."""

import logging
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np

from reidkit.errors import ReidkitError
from reidkit.runtime.card import ModelCard
from reidkit.runtime.onnx_library import import_onnxruntime
from reidkit.runtime.onnx_runner import describe_error, start_session
from reidkit.runtime.runner import choose_batch_size, run_in_batches

log = logging.getLogger(__name__)

BATCH_SIZES = (1, 4, 16, 64)
SINGLE_BATCH_SIZES = {"detector": 4, "embedder": 16, "inspector": 16}
PROVIDER_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC"}
CAPTURE_RUNS = 3
"""ONNX Runtime captures the graph during one of a session's first runs."""

# ONNX Runtime captures in CUDA's global mode, in which GPU work from any other thread is an error.
_capture_lock = threading.Lock()


class _BoundSession:
    """A session for one batch size, with device buffers whose addresses its CUDA graph holds."""

    def __init__(self, content: bytes, card: ModelCard, batch_name: str, batch_size: int, use_graph: bool) -> None:
        options = PROVIDER_OPTIONS | {"enable_cuda_graph": str(int(use_graph)), "use_tf32": "0"}
        # With a constant batch size, shape computations fold away. They would run on the CPU and prevent capture.
        self._session = start_session(content, card.name, 1, options, {batch_name: batch_size} if batch_name else {})
        self._images = np.zeros((batch_size, card.height, card.width, 3), np.uint8)
        to_device = import_onnxruntime().OrtValue.ortvalue_from_numpy
        self._input, self._binding = to_device(self._images, "cuda", 0), self._session.io_binding()
        self._binding.bind_ortvalue_input(self._session.get_inputs()[0].name, self._input)
        shapes = self._get_output_shapes(content, card)
        self._outputs = [to_device(np.zeros(shape, np.float32), "cuda", 0) for shape in shapes]
        for output, value in zip(self._session.get_outputs(), self._outputs, strict=True):
            self._binding.bind_ortvalue_output(output.name, value)
        for _ in range(CAPTURE_RUNS):
            self._session.run_with_iobinding(self._binding)

    def _get_output_shapes(self, content: bytes, card: ModelCard) -> list[tuple[int, ...]]:
        shapes = [(len(self._images), *output.shape[1:]) for output in self._session.get_outputs()]
        if all(len(shape) > 1 and all(isinstance(size, int) for size in shape) for shape in shapes):
            return shapes
        # An imported graph may not declare them.
        session = start_session(content, card.name)
        return [output.shape for output in session.run(None, {session.get_inputs()[0].name: self._images})]

    def run(self, images: np.ndarray) -> list[np.ndarray]:
        image_count = len(images)
        if image_count < len(self._images):
            self._images[:image_count] = images
            images = self._images
        self._input.update_inplace(images)
        self._session.run_with_iobinding(self._binding)
        return [output.numpy()[:image_count].copy() for output in self._outputs]


class CudaRunner:
    """Batches are padded to one of a few sizes, since the provider plans every convolution again for a new size."""

    device = "cuda"
    uses_single_batch_size = False
    """Set by the inference server. With one size for each model, the server starts sooner and takes less memory, and
    an image's outputs do not depend on how many images share its batch."""

    def __init__(self, content: bytes, card: ModelCard, fingerprint: str) -> None:
        import onnx

        batch = onnx.load_from_string(content).graph.input[0].type.tensor_type.shape.dim[0]
        self.card, self.fingerprint, self._content, self._batch_name = card, fingerprint, content, batch.dim_param
        self.batch_sizes = [size for size in BATCH_SIZES if size <= choose_batch_size(card, self.device)]
        if batch.dim_value or self.uses_single_batch_size:
            self.batch_sizes = [batch.dim_value or SINGLE_BATCH_SIZES[card.kind]]
        self.uses_graphs = True
        self._sessions: dict[int, _BoundSession] = {}
        self._lock = nullcontext() if self.uses_single_batch_size else _capture_lock
        # ONNX Runtime keeps a CUDA graph for each calling thread, so one thread makes all calls.
        self._thread = ThreadPoolExecutor(1, "reidkit-cuda")
        weakref.finalize(self, self._thread.shutdown, wait=False)

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return self._thread.submit(run_in_batches, self._run_batch, images, self.card, self.batch_sizes[-1]).result()

    def _run_batch(self, images: np.ndarray) -> list[np.ndarray]:
        batch_size = next(size for size in self.batch_sizes if size >= len(images))
        with self._lock:
            try:
                if batch_size not in self._sessions:
                    self._sessions[batch_size] = self._start_session(batch_size)
                return self._sessions[batch_size].run(images)
            except ReidkitError:
                raise
            except Exception as error:  # ONNX Runtime's errors share no narrower base class.
                raise ReidkitError(f"{self.card.name} failed on cuda: {describe_error(error)}") from None

    def _start_session(self, batch_size: int) -> _BoundSession:
        start = partial(_BoundSession, self._content, self.card, self._batch_name, batch_size)
        if not self.uses_graphs:
            return start(use_graph=False)
        try:
            return start(use_graph=True)
        except Exception as error:  # A graph with a node that the provider lacks cannot be captured.
            session = start(use_graph=False)
            log.warning("%s runs without a CUDA graph: %s", self.card.name, describe_error(error))
            self.uses_graphs = False
            return session
