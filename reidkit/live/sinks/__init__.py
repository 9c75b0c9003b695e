"""The destinations of events. Each sink consumes the store's outbox independently: in order, and at least once."""

import zlib
from collections.abc import Sequence

from reidkit.live.sinks.sink import Sink
from reidkit.media.address import Address


def parse_webhook_address(text: str) -> Address:
    return Address.parse(text, ("http", "https"))


def parse_broker_address(text: str) -> Address:
    return Address.parse(text, ("mqtt", "mqtts"))


def make_sinks(webhooks: Sequence[Address], token: str | None, broker: Address | None, run_name: str) -> list[Sink]:
    """Create a sink for each distinct address. A client library is imported only if a sink needs it."""
    sinks: list[Sink] = []
    for address in dict.fromkeys(webhooks):
        from reidkit.live.sinks.webhook import WebhookSink

        # The path may hold a secret, which 16 bits of a checksum do not reveal.
        name = f"webhook {address} {zlib.crc32(address.path.encode()) % 2**16}"
        if any(sink.name == name for sink in sinks):
            name += f" {len(sinks)}"
        sinks.append(WebhookSink(name, name if sinks else "webhook", address, token))
    if broker:
        from reidkit.live.sinks.mqtt import MqttSink

        sinks.append(MqttSink(broker, run_name))
    return sinks
