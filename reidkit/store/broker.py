"""The run's MQTT broker, and the registry of the topics on which it retains a name or a crop."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array


class BrokerRecord(NamedTuple):
    url: str
    """Without the login, which is never stored."""
    run_name: str
    prefix: str | None
    """None until a migrated run first connects. Until then, its retained topics are not in the registry."""


class BrokerTables(Tables):
    def get(self) -> BrokerRecord | None:
        row = self._db.execute("SELECT url, run_name, prefix FROM mqtt_broker").fetchone()
        return row and BrokerRecord(*row)

    def put(self, record: BrokerRecord) -> None:
        self._db.execute("DELETE FROM mqtt_broker")
        self._db.execute("INSERT INTO mqtt_broker VALUES (?, ?, ?)", record)

    def get_topics(self) -> dict[str, str | None]:
        """Return each registered topic with the id of the sighting that its message describes, if any."""
        return dict(self._db.execute("SELECT topic, sighting FROM retained_topics"))

    def put_topics(self, sighting_ids: Mapping[str, str | None]) -> None:
        self._db.executemany("REPLACE INTO retained_topics VALUES (?, ?)", sighting_ids.items())

    def drop_topics(self, topics: Iterable[str]) -> None:
        self._db.execute(f"DELETE FROM retained_topics WHERE topic {IN_JSON_ARRAY}", (to_json_array(topics),))
