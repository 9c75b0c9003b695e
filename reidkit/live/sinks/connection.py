"""A synchronous MQTT connection. It uses MQTT 5, whose acknowledgements report a refusal, or else MQTT 3.1.1."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from reidkit.live.sinks import sink
from reidkit.media.address import Address

KEEP_ALIVE_S = 15
CONNECT_TIMEOUT_S = 4.0
"""For the TCP handshake, which cannot be aborted."""


class PublishRefusedError(sink.DeliveryError):
    def __init__(self, reason: ReasonCode) -> None:
        super().__init__(str(reason).lower())
        self.concerns_payload = reason == "Payload format invalid"


class MqttConnection:
    """Network I/O runs on the calling thread. It never reconnects, since paho would resend messages out of order."""

    def __init__(
        self, address: Address, client_id: str, aborted: threading.Event, will: tuple[str, str] | None = None
    ) -> None:
        """`will` is the topic and the payload of a retained last will."""
        self._aborted = aborted
        self._acknowledgements: dict[int, Any] = {}
        self._messages: list[paho.MQTTMessage] = []
        for protocol in (paho.MQTTv5, paho.MQTTv311):
            self._client = self._create_client(address, client_id, protocol, will)
            reason = self._connect(address)
            # A broker without MQTT 5 either reports that or closes the socket.
            if reason is not None and reason != "Unsupported protocol version":
                break
            self.close()
        if reason is None or reason.is_failure:
            self.close()
            detail = "the socket was closed" if reason is None else str(reason).lower()
            raise sink.DeliveryError(f"the broker refuses the connection: {detail}")

    def poll(self) -> bool:
        """Process keep-alives without blocking, and return whether the connection is still open."""
        return self._client.loop(0) == paho.MQTT_ERR_SUCCESS

    def publish(self, topic: str, payload: str | bytes, retain: bool = False, expiry_s: int | None = None) -> None:
        """Publish with QoS 1 and wait for the acknowledgement. MQTT 3.1.1 has no `expiry_s`."""
        properties = None
        if expiry_s is not None and self._client.protocol == paho.MQTTv5:
            properties = Properties(PacketTypes.PUBLISH)
            properties.MessageExpiryInterval = expiry_s
        reason = self._wait_for_acknowledgement(self._client.publish(topic, payload, 1, retain, properties).mid)
        if reason.is_failure:
            raise PublishRefusedError(reason)

    def subscribe(self, topic_filters: Sequence[str]) -> None:
        self._wait_for_acknowledgement(self._client.subscribe([(pattern, 0) for pattern in topic_filters])[1])

    def unsubscribe(self, topic_filters: Sequence[str]) -> list[paho.MQTTMessage]:
        """Return the messages received since `subscribe`, in order. An ACL that denies reading yields none."""
        self._wait_for_acknowledgement(self._client.unsubscribe(list(topic_filters))[1])
        messages, self._messages = self._messages, []
        return messages

    def read_retained(self, topic_filters: Sequence[str]) -> dict[str, bytes]:
        """The broker responds in order, so the retained messages precede the acknowledgement of `unsubscribe`."""
        self.subscribe(topic_filters)
        return {message.topic: bytes(message.payload) for message in self.unsubscribe(topic_filters) if message.retain}

    def close(self) -> None:
        self._client.disconnect()
        if connection := self._client.socket():
            connection.close()

    def _create_client(
        self, address: Address, client_id: str, protocol: MQTTProtocolVersion, will: tuple[str, str] | None
    ) -> paho.Client:
        def record_acknowledgement(_client: Any, _data: Any, message_id: int, reason: Any, _properties: Any) -> None:
            self._acknowledgements[message_id] = reason

        client = paho.Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        client.on_publish = client.on_subscribe = client.on_unsubscribe = record_acknowledgement
        client.on_message = lambda _client, _data, message: self._messages.append(message)
        client.connect_timeout = CONNECT_TIMEOUT_S
        if address.login:
            username, _, password = address.login.partition(":")
            client.username_pw_set(username, password or None)
        if address.scheme == "mqtts":
            client.tls_set()
        if will:
            client.will_set(*will, qos=1, retain=True)
        return client

    def _connect(self, address: Address) -> ReasonCode | None:
        """Return the reason code of the CONNACK, or None if the broker closes the socket without one."""
        reasons: list[ReasonCode] = []
        self._client.on_connect = lambda _client, _data, _flags, reason, _properties: reasons.append(reason)
        endpoint, default_port = urlsplit(f"//{address.host}"), 8883 if address.scheme == "mqtts" else 1883
        try:
            self._client.connect(endpoint.hostname or "", endpoint.port or default_port, KEEP_ALIVE_S)
        except (OSError, ValueError) as error:
            raise sink.DeliveryError(sink.describe_error(error)) from None
        return reasons[0] if self._loop_until(lambda: bool(reasons)) else None

    def _wait_for_acknowledgement(self, message_id: int | None) -> Any:
        if message_id is None or not self._loop_until(lambda: message_id in self._acknowledgements):
            self.close()
            raise sink.DeliveryError("the broker closed the connection")
        return self._acknowledgements.pop(message_id)

    def _loop_until(self, predicate: Callable[[], bool]) -> bool:
        """Return False if the connection closes first."""
        deadline = time.monotonic() + sink.TIMEOUT_S
        while self._client.loop(sink.POLL_INTERVAL_S) == paho.MQTT_ERR_SUCCESS and not predicate():
            if self._aborted.is_set() or time.monotonic() > deadline:
                self.close()
                limit = "before shutdown" if self._aborted.is_set() else f"within {sink.TIMEOUT_S:g} s"
                raise sink.DeliveryError(f"no response from the broker {limit}")
        return predicate()
