"""Using sinks outside a live run: delivering the events of a run on files, and clearing retained MQTT messages."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from reidkit.errors import ReidkitError
from reidkit.live.sinks import make_sinks, parse_broker_address, parse_webhook_address
from reidkit.live.sinks.retained import list_stale_topics
from reidkit.live.sinks.sink import POLL_INTERVAL_S, DeliveryError
from reidkit.live.sinks.topics import Topics
from reidkit.reports.run import Run
from reidkit.runs.arguments import Texts, to_list
from reidkit.store.directory import is_busy
from reidkit.store.events import Kind, SightingEvent
from reidkit.store.rows import Sighting
from reidkit.store.store import Store

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
LIVE_SINK_TIMEOUT_S = 5.0
"""How long `clear_broker` waits for a live run's own sink, which has the broker's login."""


class Delivery:
    def __init__(self, webhooks: Texts = (), mqtt: str | None = None) -> None:
        self._webhooks = list(map(parse_webhook_address, to_list(webhooks)))
        self._broker = parse_broker_address(mqtt) if mqtt else None

    def deliver(self, store: Store, run: Run) -> dict[str, str]:
        """Send the changes since the last delivery. Return an error message for each sink that failed."""
        if not (sinks := make_sinks(self._webhooks, None, self._broker, store.directory.resolve().name)):
            return {}
        with store.transaction():
            store.outbox.subscribe([sink.name for sink in sinks])
            _queue_changes(store, run)
        (finish := threading.Event()).set()
        with ThreadPoolExecutor(len(sinks), "reidkit-sink") as executor:
            try:
                list(executor.map(lambda sink: sink.deliver(store.directory, finish, MAX_ATTEMPTS), sinks))
            finally:
                for sink in sinks:
                    sink.abort()
        return {
            f"{sink.kind} {sink.address}": f"{sink.problem}; {sink.pending_count} event(s) wait for the next run"
            for sink in sinks
            if sink.problem
        }


def _queue_changes(store: Store, run: Run) -> None:
    def create_event(kind: Kind, sighting: Sighting) -> SightingEvent:
        box = path[-1, 2:].round().astype(int).tolist() if len(path := store.tracks.get_path(sighting.id)) else None
        span, match = (sighting.start_s, sighting.end_s), (sighting.person, sighting.score, sighting.chance)
        return SightingEvent.from_match(kind, run.sources[sighting.video], sighting.track, span, match, box)

    def get_sort_key(sighting: Sighting) -> tuple[float, str, float, int]:
        return sighting.start_epoch or 0, sighting.video, sighting.start_s, sighting.track

    announced = store.outbox.get_announced()
    current = {f"{sighting.id} {sighting.person}": sighting for sighting in sorted(run.sightings, key=get_sort_key)}
    events = [event.to_retraction() for key, event in announced.items() if key not in current]
    for key, sighting in current.items():
        if key not in announced:
            announced[key] = create_event("closed", sighting)
            events += [create_event("opened", sighting), announced[key]]
    store.outbox.add(events)
    store.outbox.put_announced({key: announced[key] for key in current})


def clear_broker(store: Store, url: str | None, required: bool = True) -> None:
    """Clear the retained messages of erased, renamed and expired people and sightings from the run's MQTT broker.

    The broker's login is never stored, so `url` supplies it. A failure raises if `required`, and is otherwise logged.
    """
    if not _has_stale_topics(store):
        return
    if not url and store.get_settings().kind == "live" and is_busy(store.directory):
        deadline = time.monotonic() + LIVE_SINK_TIMEOUT_S
        while time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_S)
            if not _has_stale_topics(store):
                store.purge_deleted(vacuum=False)
                return
    from reidkit.live.sinks.mqtt import MqttSink

    record = store.outbox.broker.get()
    assert record
    address = replace(parse_broker_address(url or record.url), path=parse_broker_address(record.url).path)
    try:
        MqttSink(address, record.run_name).clear_retained(store)
    except DeliveryError as error:
        message = (
            f"{store.directory}: the change is stored, but the MQTT broker {address} may still retain the old names "
            f"and crops ({error}); to clear them, run: reidkit erase {store.directory} --mqtt URL"
        )
        if required:
            raise ReidkitError(message) from None
        log.warning("%s", message)


def _has_stale_topics(store: Store) -> bool:
    if not (record := store.outbox.broker.get()):
        return False
    return record.prefix is None or bool(list_stale_topics(store, Topics(record.prefix)))
