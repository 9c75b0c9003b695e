"""The events that are pending for sinks. Each sink has its own cursor, so an unavailable sink blocks no other."""

import time
from collections.abc import Iterable
from dataclasses import replace

from reidkit.store.broker import BrokerTables
from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array
from reidkit.store.events import SightingEvent

_LAST_EVENT_ID = "(SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'outbox')"
_REPLAY_CURSOR = "coalesce((SELECT min(event) - 1 FROM rejected_events WHERE sink = name), cursor)"
"""For a row of `sinks`: the cursor that precedes both its rejected and its pending events."""


def get_sink_kind(sink_name: str) -> str:
    """Return `webhook` or `mqtt`, the first word of `sink_name`."""
    return sink_name.partition(" ")[0]


class Outbox(Tables):
    @property
    def broker(self) -> BrokerTables:
        return BrokerTables(self._db)

    def subscribe(self, sink_names: list[str]) -> None:
        """Register `sink_names`. An omitted sink stays registered while it has pending or rejected events.

        A new sink replaces an omitted one of its kind, as when a URL is corrected, and inherits those events. Any
        other new sink starts at the next event.
        """
        cursors = dict(self._db.execute(f"SELECT name, {_REPLAY_CURSOR} FROM sinks ORDER BY 2"))
        omitted_names = [name for name in cursors if name not in sink_names]
        new_names = [name for name in sink_names if name not in cursors]
        obsolete_names = [name for name in omitted_names if not self.count_after(cursors[name])]
        for kind in set(map(get_sink_kind, new_names)):
            successors = [name for name in new_names if get_sink_kind(name) == kind]
            replaced_names = [name for name in omitted_names if get_sink_kind(name) == kind][: len(successors)]
            cursor = cursors[replaced_names[0]] if replaced_names else None
            insert = f"INSERT INTO sinks VALUES (?, coalesce(?, {_LAST_EVENT_ID}))"
            self._db.executemany(insert, [(name, cursor) for name in successors])
            obsolete_names += replaced_names
        self._db.execute(f"DELETE FROM sinks WHERE name {IN_JSON_ARRAY}", (to_json_array(obsolete_names),))
        self._db.execute("DELETE FROM rejected_events WHERE sink NOT IN (SELECT name FROM sinks)")

    def add(self, events: Iterable[SightingEvent]) -> None:
        """Append `events`. Nothing is stored while no sink is registered."""
        query = "INSERT INTO outbox (person, time, event) SELECT ?, ?, ? WHERE EXISTS (SELECT 1 FROM sinks)"
        self._db.executemany(query, [(event.person, time.time(), event.to_json()) for event in events])

    def get_cursor(self, sink_name: str) -> int:
        return self._fetch_value("SELECT cursor FROM sinks WHERE name = ?", sink_name) or 0

    def get_next(self, cursor: int) -> tuple[int, SightingEvent] | None:
        """Return the row id and the event that follow `cursor`."""
        row = self._db.execute("SELECT id, event FROM outbox WHERE id > ? ORDER BY id LIMIT 1", (cursor,)).fetchone()
        return row and (row[0], SightingEvent.from_json(row[1]))

    def count_after(self, cursor: int) -> int:
        return self._fetch_value("SELECT count(*) FROM outbox WHERE id > ?", cursor)

    def count_rejected(self, sink_name: str) -> int:
        return self._fetch_value("SELECT count(*) FROM rejected_events WHERE sink = ?", sink_name)

    def advance(self, sink_name: str, cursor: int, is_rejected: bool = False) -> None:
        """Move a sink's cursor. With `is_rejected`, the event at `cursor` is kept for a sink that replaces this one."""
        if is_rejected:
            self._db.execute("REPLACE INTO rejected_events SELECT id, ? FROM outbox WHERE id = ?", (sink_name, cursor))
        self._db.execute("UPDATE sinks SET cursor = ? WHERE name = ?", (cursor, sink_name))
        self._db.execute(
            """DELETE FROM outbox WHERE id <= (SELECT min(cursor) FROM sinks)
            AND id NOT IN (SELECT event FROM rejected_events)"""
        )

    def drop_before(self, epoch: float) -> None:
        self._db.execute("DELETE FROM outbox WHERE time < ?", (epoch,))

    def remove_name(self, person: str | None, sighting_ids: list[str]) -> None:
        """Anonymize the stored events of `person`, and those of `sighting_ids` under any name."""
        where = f"person = ? OR json_extract(event, '$.id') {IN_JSON_ARRAY}"
        parameters = person, to_json_array(sighting_ids)
        for row_id, text in self._db.execute(f"SELECT id, event FROM outbox WHERE {where}", parameters).fetchall():
            if event := SightingEvent.from_json(text).to_anonymous():
                self._update_event(row_id, event)
            else:
                self._db.execute("DELETE FROM outbox WHERE id = ?", (row_id,))
        self._db.execute(f"DELETE FROM announced WHERE {where}", parameters)

    def rename_person(self, old_name: str, new_name: str) -> None:
        """Rename a person in the stored events. A run on files announces their sightings again at its next delivery."""
        for row_id, text in self._db.execute("SELECT id, event FROM outbox WHERE person = ?", (old_name,)).fetchall():
            self._update_event(row_id, replace(SightingEvent.from_json(text), person=new_name))
        # The key of a current sighting ends in its name, so a key without one is never current.
        self._db.execute(
            """UPDATE announced SET sighting = json_extract(event, '$.event_id'), person = ?2,
            event = json_set(event, '$.person', ?2) WHERE person = ?1""",
            (old_name, new_name),
        )

    def get_announced(self) -> dict[str, SightingEvent]:
        """For a run on files, return the `closed` event of each sighting that has been queued for its sinks."""
        rows = self._db.execute("SELECT sighting, event FROM announced")
        return {key: SightingEvent.from_json(text) for key, text in rows}

    def put_announced(self, events: dict[str, SightingEvent]) -> None:
        self._db.execute("DELETE FROM announced")
        rows = [(key, event.person, event.to_json()) for key, event in events.items()]
        self._db.executemany("INSERT INTO announced VALUES (?, ?, ?)", rows)

    def _update_event(self, row_id: int, event: SightingEvent) -> None:
        query = "UPDATE outbox SET person = ?, event = ? WHERE id = ?"
        self._db.execute(query, (event.person, event.to_json(), row_id))
