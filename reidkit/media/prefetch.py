"""Decoding in a thread of its own, so that it overlaps with the networks."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from reidkit.media.frame import Frame

MAX_BATCH_PIXELS = 6_000_000
MAX_BATCH_FRAMES = 8
PREFETCH_BATCH_COUNT = 4
"""Inference comes in bursts, during which the decoder should keep running."""


@contextmanager
def prefetch_frames(video: Iterable[Frame]) -> Iterator[Iterator[Frame]]:
    """The frames, each batch decoded while earlier ones are used. The thread has ended when the block does."""
    frames = iter(video)

    def decode_batch() -> list[Frame]:
        batch = []
        for frame in frames:
            batch.append(frame)
            if len(batch) >= min(MAX_BATCH_FRAMES, MAX_BATCH_PIXELS / (frame.width * frame.height)):
                break
        return batch

    def iterate_frames() -> Generator[Frame, None, None]:
        futures = deque(executor.submit(decode_batch) for _ in range(PREFETCH_BATCH_COUNT))
        while batch := futures.popleft().result():
            futures.append(executor.submit(decode_batch))
            while batch:
                yield batch.pop(0)

    with ThreadPoolExecutor(1, "decode") as executor:
        yield iterate_frames()
