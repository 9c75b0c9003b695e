"""The table of unfinished operations. `runs.journal` completes them."""

import json
from typing import Any, Literal, NamedTuple

from reidkit.store.database import Tables

OperationKind = Literal["erase", "rename", "expire", "write_outputs"]


class Operation(NamedTuple):
    id: int
    kind: OperationKind
    payload: dict[str, Any]


class Journal(Tables):
    def add(self, kind: OperationKind, **payload: Any) -> None:
        self._db.execute("INSERT INTO journal (kind, payload) VALUES (?, ?)", (kind, json.dumps(payload)))

    def list_pending(self) -> list[Operation]:
        """Oldest first."""
        rows = self._db.execute("SELECT id, kind, payload FROM journal ORDER BY id")
        return [Operation(operation_id, kind, json.loads(payload)) for operation_id, kind, payload in rows]

    def remove(self, operation: Operation) -> None:
        self._db.execute("DELETE FROM journal WHERE id = ?", (operation.id,))

    def get_pending_erasures(self) -> tuple[set[str], set[int]]:
        """Return the names and the track ids that are being erased, which must not be written again."""
        payloads = [operation.payload for operation in self.list_pending() if operation.kind == "erase"]
        names = {name for payload in payloads for name in payload["names"]}
        return names, {track_id for payload in payloads for track_id in payload["track_ids"]}
