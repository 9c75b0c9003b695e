"""Openers for the inference server: one records the CPU's outputs, and one replays them with a GPU's latency."""

import os
import pickle
import threading
import time
import zlib
from pathlib import Path

import numpy as np

from reidkit.runtime.server import process

BATCH_S, IMAGE_S = 0.002, 0.00005
RECORDING_VARIABLE = "SIMULATED_DEVICE_RECORDING"
"""Names the file of recorded outputs."""
_device_lock = threading.Lock()


def compute_key(image):
    return image.shape, zlib.crc32(image[::4, ::16].tobytes())


class RecordingRunner:
    def __init__(self, runner, file):
        self.card, self.fingerprint, self.device = runner.card, runner.fingerprint, runner.device
        self._runner, self._file = runner, file

    def __call__(self, images):
        outputs = self._runner(images)
        with _device_lock:
            pickle.dump(dict(zip(map(compute_key, images), zip(*outputs, strict=True), strict=True)), self._file)
            self._file.flush()
        return outputs


class ReplayingRunner:
    """The models take turns on the device. Looking the outputs up counts towards its latency."""

    device = "simulated"

    def __init__(self, card, fingerprint, outputs):
        self.card, self.fingerprint, self._outputs = card, fingerprint, outputs

    def __call__(self, images):
        with _device_lock:
            deadline = time.perf_counter() + BATCH_S + IMAGE_S * len(images)
            outputs = [np.stack(rows) for rows in zip(*(self._outputs[compute_key(x)] for x in images), strict=True)]
            time.sleep(max(deadline - time.perf_counter(), 0))
        return outputs


def open_recorders(config):
    runners, file = process.open_runners(config), Path(os.environ[RECORDING_VARIABLE]).open("ab")  # noqa: SIM115
    if not file.tell():
        pickle.dump([(runner.card, runner.fingerprint) for runner in runners], file)
    return [RecordingRunner(runner, file) for runner in runners]


def read_recording(path):
    """Each model's card and fingerprint, and the outputs by image."""
    with path.open("rb") as file:
        models, outputs = pickle.load(file), {}
        while file.peek(1):
            outputs |= pickle.load(file)
    return models, outputs


def open_replayers(config):
    models, outputs = read_recording(Path(os.environ[RECORDING_VARIABLE]))
    return [ReplayingRunner(*model, outputs) for model in models]


class _ConstantRunner(ReplayingRunner):
    """Returns at once, and without copying, the outputs of the recorded image with the most candidates."""

    def __call__(self, images):
        return [output[: len(images)] for output in self._outputs]


def open_constant_detector(config):
    models, outputs = read_recording(Path(os.environ[RECORDING_VARIABLE]))
    busiest = max((rows for rows in outputs.values() if len(rows) == 2), key=lambda rows: (rows[1] > 0.1).sum())
    return [_ConstantRunner(*model, [np.stack([row] * 64) for row in busiest]) for model in models]
