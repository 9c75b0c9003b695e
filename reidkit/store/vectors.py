"""The tracks' vectors, for each embedder. They can be recomputed from the crops."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array
from reidkit.store.settings import State

BLOCK_SIZE = 512
"""A block of this many vectors stays in a CPU's cache while it is decoded."""
MIN_CACHED_COUNT, MAX_CACHED_COUNT = 10_000, 300_000
"""Fewer vectors are read quickly enough, and more take too much memory."""
Block = tuple[np.ndarray, np.ndarray]
"""Track ids, and their vectors."""
_SELECT_CONCATENATED = (
    "SELECT group_concat(track), CAST(group_concat(vector, '') AS BLOB) FROM vectors WHERE model = ? AND track"
)


def get_model_key(fingerprint: str) -> str:
    return fingerprint[:12]


def decode_float16(blob: bytes) -> np.ndarray:
    """Convert finite values to float32 exactly. Integer operations are vectorized, and NumPy's own cast is not."""
    bits = np.frombuffer(blob, "<i2").astype(np.int32)
    bits <<= 13
    bits &= ~0x7000_0000  # the copies of the sign bit
    values = bits.view(np.float32)
    values *= np.float32(2.0**112)  # the difference between the exponent biases
    return values


@dataclass
class VectorCache:
    """A store's decoded vectors and their key, for a process that searches it repeatedly."""

    entry: tuple[object, list[Block]] = field(default=(None, []), repr=False)


class Vectors(Tables):
    """`model` is an embedder's fingerprint."""

    cache: VectorCache | None = None

    def put(self, track_id: int, model: str, vector: np.ndarray) -> None:
        """A track that no longer exists is skipped."""
        query = "REPLACE INTO vectors SELECT id, ?, ? FROM tracks WHERE id = ?"
        self._db.execute(query, (get_model_key(model), vector.astype("<f2").tobytes(), track_id))

    def list_missing(self, model: str) -> list[int]:
        """The tracks that have crops, but no vector from this embedder."""
        query = """SELECT track FROM crops WHERE rank = 0
            AND NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.track = crops.track AND model = ?)"""
        return self._fetch_column(query, get_model_key(model))

    def get_by_ids(self, model: str, track_ids: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Those of the tracks that have a vector, in ascending order of id, and their vectors."""
        ids, vectors = self._fetch_concatenated(
            f"{_SELECT_CONCATENATED} {IN_JSON_ARRAY}", model, to_json_array(track_ids)
        )
        order = ids.argsort()
        return ids[order], vectors[order]

    def compute_cosines(
        self, model: str, query_columns: np.ndarray, track_ids: Sequence[int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of `track_ids`, or of all tracks, and their cosines with `query_columns`, read in blocks."""
        cached_blocks = self._find_cached_blocks(model)
        blocks = cached_blocks or self._iterate_blocks(model, track_ids)
        results = [(ids, vectors @ query_columns) for ids, vectors in blocks] or [(np.empty(0, int), np.empty(0))]
        ids, cosines = (np.concatenate(parts) for parts in zip(*results, strict=True))
        mask = np.isin(ids, track_ids) if cached_blocks and track_ids is not None else slice(None)
        return ids[mask], cosines[mask]

    def _iterate_blocks(self, model: str, track_ids: Sequence[int] | None) -> Iterator[Block]:
        if track_ids is None:
            first, last = self._get_id_range()
            spans = ((start, start + BLOCK_SIZE - 1) for start in range(first, last + 1, BLOCK_SIZE))
            blocks = (
                self._fetch_concatenated(f"{_SELECT_CONCATENATED} BETWEEN ? AND ?", model, *span) for span in spans
            )
        else:
            parts = (
                to_json_array(track_ids[start : start + BLOCK_SIZE]) for start in range(0, len(track_ids), BLOCK_SIZE)
            )
            blocks = (
                self._fetch_concatenated(f"{_SELECT_CONCATENATED} {IN_JSON_ARRAY}", model, part) for part in parts
            )
        return (block for block in blocks if len(block[0]))

    def _find_cached_blocks(self, model: str) -> list[Block] | None:
        """The file's modification time identifies its content in a transaction, unless it has a write-ahead log."""
        if not (self.cache and self._db.in_transaction) or self._fetch_value("PRAGMA journal_mode") == "wal":
            return None
        first, last = self._get_id_range()
        file = self._fetch_value("SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'")
        if not (file and MIN_CACHED_COUNT <= last - first <= MAX_CACHED_COUNT):
            return None
        key = model, Path(os.fsdecode(file)).stat().st_mtime_ns, State(self._db).get("revision")
        if (entry := self.cache.entry)[0] != key:
            self.cache.entry = entry = None, []  # frees the old blocks first
            self.cache.entry = entry = key, list(self._iterate_blocks(model, None))
        return entry[1]

    def _get_id_range(self) -> tuple[int, int]:
        first, last = (self._fetch_value(f"SELECT {end}(track) FROM vectors") or 0 for end in ("min", "max"))
        return first, last

    def _fetch_concatenated(self, query: str, model: str, *values: object) -> tuple[np.ndarray, np.ndarray]:
        """SQLite joins the rows into one blob several times faster than Python can fetch them."""
        id_list, blob = self._db.execute(query, (get_model_key(model), *values)).fetchone()
        if not id_list:
            return np.empty(0, int), np.empty((0, 0), np.float32)
        ids = np.fromstring(id_list, int, sep=",")
        return ids, decode_float16(blob).reshape(len(ids), -1)
