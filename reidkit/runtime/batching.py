"""Dynamic batching of the calls that several threads make to one GPU runner."""

import threading
from concurrent.futures import Future

import numpy as np

from reidkit.runtime.runner import Runner, check_images


class DynamicBatcher:
    """A runner whose next batch is every request that arrived while the previous batch ran.

    No request waits for a batch to fill, so a single caller has no added latency.
    """

    def __init__(self, runner: Runner) -> None:
        self.card, self.fingerprint, self.device = runner.card, runner.fingerprint, runner.device
        self._runner = runner
        self._pending: list[tuple[np.ndarray, Future[list[np.ndarray]]]] = []
        self._condition = threading.Condition()
        self._is_busy = False

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        check_images(images, self.card)
        own_future: Future[list[np.ndarray]] = Future()
        with self._condition:
            self._pending.append((images, own_future))
            self._condition.wait_for(lambda: own_future.done() or not self._is_busy)
            if own_future.done():
                return own_future.result()
            self._is_busy = True
            batches, futures = zip(*self._pending, strict=True)
            self._pending.clear()
        try:
            outputs = self._runner(batches[0] if len(batches) == 1 else np.concatenate(batches))
            ends = np.cumsum([len(batch) for batch in batches])
            for batch, end, future in zip(batches, ends, futures, strict=True):
                future.set_result([output[end - len(batch) : end] for output in outputs])
        except BaseException as error:
            for future in futures:
                if not future.done():
                    future.set_exception(error)
        finally:
            with self._condition:
                self._is_busy = False
                self._condition.notify_all()
        return own_future.result()
