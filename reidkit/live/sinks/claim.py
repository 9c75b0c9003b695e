"""Ownership of a topic prefix, so that two runs with the same name on one broker do not share topics.

The owner retains "RUN_ID LOCATION" on PREFIX/run. LOCATION is a hash of the machine and the run directory, by which a
run that was deleted and created again recognizes its predecessor's claim.
"""

import socket
import uuid
from contextlib import suppress
from pathlib import Path

from reidkit.files import compute_fingerprint
from reidkit.live.sinks.connection import MqttConnection, PublishRefusedError
from reidkit.live.sinks.topics import Topics


def claim_prefix(connection: MqttConnection, topics: Topics, run_id: str, run_directory: Path) -> bool:
    """Claim `topics.prefix` unless another run owns it, and return whether this run owns it now."""
    location = compute_fingerprint(socket.gethostname(), uuid.getnode(), str(run_directory.resolve()))
    claim = f"{run_id} {location}".encode()
    connection.subscribe([topics.claim, topics.status])
    retained = {message.topic: message.payload for message in connection.unsubscribe([topics.status])}
    owner_id, _, owner_location = retained.get(topics.claim, b"").decode(errors="replace").partition(" ")
    is_predecessor = owner_location == location and retained.get(topics.status) != b"online"
    if is_available := owner_id in ("", run_id) or is_predecessor:
        with suppress(PublishRefusedError):
            connection.publish(topics.claim, claim, retain=True)
    # Runs that claim concurrently receive all claims in the same order, and the first one wins.
    claims = [bytes(message.payload) for message in connection.unsubscribe([topics.claim])]
    if is_available and claims and claims[0] != claim:
        with suppress(PublishRefusedError):
            connection.publish(topics.claim, claims[0], retain=True)
        return False
    return is_available
