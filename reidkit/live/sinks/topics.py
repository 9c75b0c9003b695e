"""The MQTT topics of one run, and its Home Assistant discovery messages."""

import hashlib
import json
import re
import unicodedata
from urllib.parse import unquote

from reidkit import __version__
from reidkit.errors import UsageError

DISCOVERY_PREFIX = "homeassistant"


def make_slug(name: str) -> str:
    """Return `name` in a form that is valid in topics and in Home Assistant ids. A changed name gets a hash suffix."""
    slug = re.sub(r"[^A-Za-z0-9_-]+", "_", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode())
    if slug == name:
        return name
    return f"{slug.strip('_')[:40]}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def parse_prefix(url_path: str) -> str:
    """Return the topic prefix that the path of a broker URL specifies, or "" if it specifies none."""
    if re.search(r"[#+\x00]|^\$", prefix := unquote(url_path).strip("/")):
        raise UsageError("the topic prefix in the MQTT URL's path must not contain # or +, or start with $")
    return prefix


def get_person_slug(topic: str) -> str:
    """Return the person's level of a state, crop or discovery topic."""
    return topic.split("/")[-2]


class Topics:
    def __init__(self, prefix: str) -> None:
        self.prefix, self.node_id = prefix, make_slug(prefix.replace("/", "_"))
        self.status, self.events, self.claim = f"{prefix}/status", f"{prefix}/events", f"{prefix}/run"
        self.person_filters = [self.get_state_topic("+"), f"{DISCOVERY_PREFIX}/+/{self.node_id}/+/config"]
        """Match every state and discovery topic."""

    def get_state_topic(self, slug: str) -> str:
        return f"{self.prefix}/people/{slug}/state"

    def get_crop_topic(self, slug: str) -> str:
        return f"{self.prefix}/people/{slug}/crop"

    def __contains__(self, topic: str) -> bool:
        """Return whether `topic` is a state, crop or discovery topic under this prefix."""
        slug = get_person_slug(topic)
        is_discovery = topic.startswith(f"{DISCOVERY_PREFIX}/") and topic.endswith(f"/{self.node_id}/{slug}/config")
        return is_discovery or topic in (self.get_state_topic(slug), self.get_crop_topic(slug))

    def build_discovery_messages(self, name: str) -> dict[str, bytes]:
        """Return the payloads, by topic, of a person's three entities: occupancy, last camera and latest crop."""
        slug = make_slug(name)
        state_topic = self.get_state_topic(slug)
        # Clearing the state topic delivers an empty payload, for which `value_json` is undefined.
        entities = {
            "binary_sensor": {
                "name": name,
                "device_class": "occupancy",
                "state_topic": state_topic,
                "value_template": "{{ 'ON' if value_json is defined and value_json.in_view else 'OFF' }}",
                "json_attributes_topic": state_topic,
                "json_attributes_template": "{{ value if value_json is defined else '{}' }}",
            },
            "sensor": {
                "name": f"{name} camera",
                "state_topic": state_topic,
                "value_template": "{{ value_json.camera if value_json is defined else None }}",
            },
            "image": {"name": f"{name} crop", "image_topic": self.get_crop_topic(slug), "content_type": "image/jpeg"},
        }
        device = {"identifiers": [self.node_id], "name": self.prefix.replace("/", " "), "sw_version": __version__}
        common = {"availability_topic": self.status, "device": device}
        return {
            f"{DISCOVERY_PREFIX}/{component}/{self.node_id}/{slug}/config": json.dumps(
                entity | common | {"unique_id": f"{self.node_id}_{slug}_{component}"}
            ).encode()
            for component, entity in entities.items()
        }
