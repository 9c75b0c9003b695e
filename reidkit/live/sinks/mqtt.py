"""The MQTT sink: events, each person's state and crop, availability, and Home Assistant discovery."""

import json
import logging
import time
import uuid
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime

from reidkit.live.sinks import parse_broker_address, sink
from reidkit.live.sinks.claim import claim_prefix
from reidkit.live.sinks.connection import MqttConnection, PublishRefusedError
from reidkit.live.sinks.retained import find_sighting, list_known_slugs, list_stale_topics
from reidkit.live.sinks.topics import Topics, get_person_slug, make_slug, parse_prefix
from reidkit.media.address import Address
from reidkit.store.broker import BrokerRecord
from reidkit.store.database import StoreError
from reidkit.store.events import SightingEvent
from reidkit.store.store import Store

log = logging.getLogger(__name__)

MAX_EAGER_DISCOVERY = 100
"""In a gallery of more people, a person's discovery messages are published at their first sighting."""
SYNC_INTERVAL_S = 1.0


class MqttSink(sink.Sink):
    """A retained topic is registered in the store before it is published, and unregistered after it is cleared."""

    def __init__(self, address: Address, run_name: str) -> None:
        super().__init__("mqtt", "mqtt", address)
        self._run_name, self._explicit_prefix = run_name, parse_prefix(address.path)
        self._topics = Topics(self._explicit_prefix)
        self._connection: MqttConnection | None = None
        self._published: dict[str, bytes] = {}
        """Payloads that need not be published again on this connection."""
        self._open_sightings: dict[str, str] = {}
        """The person's slug, by sighting id."""
        self._synced_at, self._synced_version = 0.0, -1

    def send(self, event: SightingEvent, store: Store) -> None:
        assert self._connection
        self._open_sightings.pop(event.id, None)
        if event.person:
            self._publish_person(event, event.person, store)
        try:
            self._connection.publish(self._topics.events, event.to_json())
        except PublishRefusedError as error:
            error_type = sink.EventRejectedError if error.concerns_payload else sink.DeliveryError
            raise error_type(f"the broker refuses events: {error}") from None

    def synchronize(self, store: Store) -> None:
        if not (self._connection and self._connection.poll()):
            self._connect(store, is_announced=True)
        version = store.get_data_version()
        if version != self._synced_version and time.monotonic() - self._synced_at >= SYNC_INTERVAL_S:
            try:
                self._clear_stale_topics(store)
            except PublishRefusedError as error:
                self._warn(f"the broker refuses to clear a retained message: {error}")
            with store.transaction(write=False):
                names = store.names.list_people()
            if len(names) <= MAX_EAGER_DISCOVERY:
                self._publish_discovery(names, store)
            self._synced_at, self._synced_version = time.monotonic(), version

    def close(self, store: Store) -> None:
        if self._connection and self._connection.poll():
            with suppress(sink.DeliveryError, StoreError):
                self._clear_stale_topics(store)
            with suppress(sink.DeliveryError):
                self._connection.publish(self._topics.status, "offline", retain=True)
        self._disconnect()

    def clear_retained(self, store: Store) -> None:
        """Connect only to clear the stale topics. The run's status, and any connection of its live process, stay."""
        try:
            self._connect(store, is_announced=False)
            self._clear_stale_topics(store)
        finally:
            self._disconnect()

    def _connect(self, store: Store, is_announced: bool) -> None:
        """With `is_announced`, take the run's own client id and maintain its status topic."""
        self._disconnect()
        with store.transaction(write=False):
            record, run_id = store.outbox.broker.get(), store.get_settings().run_id
        # The prefix must be known before the main connection, because the last will's topic depends on it.
        connection = self._connection = MqttConnection(self.address, _make_client_id(uuid.uuid4().hex), self._aborted)
        try:
            is_owner = self._resolve_topics(connection, store, record, run_id)
            self._published = connection.read_retained(self._topics.person_filters)
            self._register_broker(store, record, adopted=self._published if is_owner else {})
            if is_announced:
                self._disconnect()
                will = self._topics.status, "offline"
                # A connection with the same client id replaces a half-open one, whose last will would arrive later.
                self._connection = MqttConnection(self.address, _make_client_id(run_id), self._aborted, will)
                self._synced_at, self._synced_version, self.warning = 0.0, -1, ""
                try:
                    self._connection.publish(self._topics.status, "online", retain=True)
                except PublishRefusedError as error:
                    self._warn(f"the broker refuses the status topic: {error}")
        except BaseException:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _resolve_topics(
        self, connection: MqttConnection, store: Store, record: BrokerRecord | None, run_id: str
    ) -> bool:
        """Select the prefix, and return whether this run owns it."""
        stored_prefix = record.prefix if record and not parse_prefix(parse_broker_address(record.url).path) else None
        fixed_prefix = self._explicit_prefix or stored_prefix
        default_prefix = f"reidkit/{make_slug(record.run_name if record else self._run_name)}"
        self._topics = Topics(fixed_prefix or default_prefix)
        if (is_owner := claim_prefix(connection, self._topics, run_id, store.directory)) or fixed_prefix:
            return is_owner
        self._topics = Topics(f"{default_prefix}-{run_id[:6]}")
        log.warning(
            "mqtt %s: another run owns %s, so this run uses %s", self.address, default_prefix, self._topics.prefix
        )
        return claim_prefix(connection, self._topics, run_id, store.directory)

    def _register_broker(self, store: Store, previous: BrokerRecord | None, adopted: Mapping[str, bytes]) -> None:
        """`adopted` holds retained messages that an earlier release, or a deleted run, may have published."""
        url = replace(self.address, login="").to_url()
        record = BrokerRecord(url, previous.run_name if previous else self._run_name, self._topics.prefix)
        with store.transaction(write=False):
            registry = store.outbox.broker.get_topics()
        if previous and (previous_address := parse_broker_address(previous.url)).host != self.address.host and registry:
            self._clear_previous_broker(previous_address, list(registry))
        unregistered = {topic: _read_sighting_id(adopted[topic]) for topic in adopted if topic not in registry}
        for topic in list(unregistered):
            if topic == self._topics.get_state_topic(slug := get_person_slug(topic)):
                unregistered[self._topics.get_crop_topic(slug)] = unregistered[topic]
        if record != previous or unregistered:
            with store.transaction():
                store.outbox.broker.put(record)
                store.outbox.broker.put_topics(unregistered)

    def _clear_previous_broker(self, address: Address, topics: list[str]) -> None:
        """The current login belongs to another broker, so this connection is anonymous."""
        try:
            with closing(MqttConnection(address, _make_client_id(uuid.uuid4().hex), self._aborted)) as connection:
                for topic in topics:
                    connection.publish(topic, b"", retain=True)
        except sink.DeliveryError as error:
            log.warning("the run's previous broker %s may still retain names and crops: %s", address, error)

    def _publish_person(self, event: SightingEvent, name: str, store: Store) -> None:
        slug, is_retraction = make_slug(name), event.event == "retracted"
        with store.transaction(write=False):
            if slug not in list_known_slugs(store):
                return
            sighting = None if is_retraction else find_sighting(store, event.id)  # a retracted crop is a stranger's
            crops = store.tracks.get_crops(sighting.id, 1) if sighting else []
            expiry_s = _compute_expiry_s(event, store)
        if event.event == "opened":
            self._open_sightings[event.id] = slug
        state = {"person": name, "camera": None} if is_retraction else event.as_dict()
        messages = {
            self._topics.get_crop_topic(slug): crops[0].jpeg if crops else b"",
            self._topics.get_state_topic(slug): json.dumps(
                {**state, "in_view": slug in self._open_sightings.values()}
            ).encode(),
        }
        self._publish_discovery([name], store)
        self._publish_retained(messages, store, "state and crop", None if is_retraction else event.id, expiry_s)

    def _publish_discovery(self, names: list[str], store: Store) -> None:
        messages = {
            topic: payload
            for name in names
            for topic, payload in self._topics.build_discovery_messages(name).items()
            if self._published.get(topic) != payload
        }
        if messages:
            self._publish_retained(messages, store, "Home Assistant discovery")
            self._published |= messages

    def _publish_retained(
        self,
        messages: Mapping[str, bytes],
        store: Store,
        description: str,
        sighting_id: str | None = None,
        expiry_s: int | None = None,
    ) -> None:
        """A refusal becomes a warning, so an ACL that allows only the events topic does not block events."""
        assert self._connection
        with store.transaction():
            registry = store.outbox.broker.get_topics()
            store.outbox.broker.put_topics(dict.fromkeys(messages, sighting_id))
        refused_topics = []
        for topic, payload in messages.items():
            try:
                self._connection.publish(topic, payload, retain=True, expiry_s=expiry_s)
            except PublishRefusedError as error:
                refused_topics.append(topic)
                self._warn(f"the broker refuses the {description} topics: {error}")
        if refused_topics:
            with store.transaction():
                store.outbox.broker.drop_topics(refused_topics)
                store.outbox.broker.put_topics({topic: registry[topic] for topic in registry.keys() & refused_topics})

    def _clear_stale_topics(self, store: Store) -> None:
        """Attempt every stale topic, then raise the last refusal, if any."""
        assert self._connection
        cleared_topics, refusal = [], None
        for topic in list_stale_topics(store, self._topics):
            try:
                self._connection.publish(topic, b"", retain=True)
            except PublishRefusedError as error:
                refusal = error
            else:
                cleared_topics.append(topic)
                self._published.pop(topic, None)
        if cleared_topics:
            with store.transaction():
                store.outbox.broker.drop_topics(cleared_topics)
            with suppress(StoreError):  # the topics contain names; a live run checkpoints again within a minute
                store.purge_deleted(vacuum=False)
        if refusal:
            raise refusal

    def _warn(self, message: str) -> None:
        if message != self.warning:
            log.warning("mqtt %s: %s", self.address, message)
        self.warning = message
        self.failure_count += 1


def _make_client_id(hex_id: str) -> str:
    """Every broker must accept up to 23 letters and digits."""
    return f"reidkit{hex_id[:16]}"


def _read_sighting_id(payload: bytes) -> str | None:
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(payload)["id"])
    return None


def _compute_expiry_s(event: SightingEvent, store: Store) -> int | None:
    """Return the remaining lifetime of a live sighting, so that the broker expires it even if the run has stopped."""
    keep_days = store.get_settings().keep_days
    if event.video or not (keep_days and event.end_time):
        return None
    return max(round(datetime.fromisoformat(event.end_time).timestamp() + keep_days * 86_400 - time.time()), 1)
