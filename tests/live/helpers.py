"""Synthetic tracks and events, and a sink on a thread."""

import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from reidkit.store.events import SightingEvent
from reidkit.store.rows import Source
from reidkit.tracking.track import Crop, Track

_CROPS, _PATH = (Crop(0, 1, b"jpeg"),), np.array([[0, 1, 1, 2, 3, 4.0]])
OPEN_TRACK = Track(7, 1.0, 2.0, np.ones(4, np.float32), 1, _CROPS, _PATH, False)
CLOSED_TRACK = replace(OPEN_TRACK, end=5.0, closed=True)


def queue_events(store, track_numbers, person="blue"):
    with store.transaction():
        store.outbox.add(
            SightingEvent.from_match("closed", Source("door"), number, (0, 1), (person, 1, 0))
            for number in track_numbers
        )


def list_outbox(store):
    events, cursor = [], 0
    while row := store.outbox.get_next(cursor):
        cursor = row[0]
        events.append(row[1])
    return events


def subscribe_sinks(store, sinks):
    with store.transaction():
        store.outbox.subscribe([sink.name for sink in sinks])
    return sinks


@contextmanager
def run_sink(store, sink):
    finish = threading.Event()
    (thread := threading.Thread(target=sink.deliver, args=(store.directory, finish), daemon=True)).start()
    try:
        yield sink
    finally:
        finish.set()
        thread.join()


def drain_sink(store, sink, max_attempts=1):
    (finish := threading.Event()).set()
    sink.deliver(store.directory, finish, max_attempts)
    return sink
