"""The tables of tracks, paths and crops. The privacy rule is enforced here, where they are written."""

from collections.abc import Iterable, Iterator

import numpy as np

from reidkit.matching.matcher import UNKNOWN, Match
from reidkit.matching.table import compute_displacement
from reidkit.store.database import IN_JSON_ARRAY, Tables, to_json_array
from reidkit.store.names import Names
from reidkit.store.rows import Source
from reidkit.store.vectors import Vectors
from reidkit.tracking.track import Crop, Track, Visibility

NO_PATH, NO_VECTOR = np.empty((0, 6)), np.empty(0, np.float32)
_COLUMNS = "number, start_s, end_s, weight, is_open, visible_fraction, is_gray, height, noise, view_index"
_TABLE_COLUMNS = "start_s, end_s, weight, visible_fraction, is_gray"


def encode_path(path: np.ndarray) -> bytes:
    return path.astype("<f8").tobytes()


def decode_path(blob: bytes | None) -> np.ndarray:
    return np.frombuffer(blob, "<f8").reshape(-1, 6) if blob else NO_PATH


class Tracks(Tables):
    def put(
        self,
        source: Source,
        track: Track,
        model: str,
        match: Match = UNKNOWN,
        track_id: int | None = None,
        reviewed: bool = False,
    ) -> int | None:
        """Insert `track`, or update the row `track_id`. Return its id, or None if nothing of it may be stored.

        An unknown track's crops and vector need `source.keep_unknown`, and its boxes need `source.keep_boxes`. A
        reviewed track is always stored.
        """
        reviewed = reviewed or (
            track_id is not None and self._fetch_value("SELECT 1 FROM reviews WHERE track = ?", track_id)
        )
        keep_appearance = source.keep_unknown or match.status != "unknown" or reviewed
        for table in ("paths", "crops", "vectors", "matches") if track_id is not None else ():
            self._db.execute(f"DELETE FROM {table} WHERE track = ?", (track_id,))
        if not (keep_appearance or source.keep_boxes):
            self.drop([track_id] if track_id else [])
            return None
        view = track.visibility
        values = (
            *(source.id, track.number, track.start, track.end, track.weight, not track.closed),
            *(
                view.visible_fraction,
                view.is_gray,
                view.height,
                view.noise,
                track.view_index,
                compute_displacement(track.path),
            ),
        )
        columns, placeholders = f"source, {_COLUMNS}, displacement", ", ".join("?" * len(values))
        cursor = self._db.execute(
            f"""INSERT INTO tracks (id, {columns}) VALUES (?, {placeholders})
            ON CONFLICT (id) DO UPDATE SET ({columns}) = ({placeholders})""",
            (track_id, *values, *values),
        )
        track_id = track_id or cursor.lastrowid or 0
        if len(track.path):
            self._db.execute("INSERT INTO paths VALUES (?, ?)", (track_id, encode_path(track.path)))
        if keep_appearance:
            crops = [(track_id, rank, crop.time, crop.quality, crop.jpeg) for rank, crop in enumerate(track.crops)]
            self._db.executemany("INSERT INTO crops VALUES (?, ?, ?, ?, ?)", crops)
        else:
            self._db.execute("DELETE FROM dropped_crops WHERE track = ?", (track_id,))
        if keep_appearance and len(track.vector):
            Vectors(self._db).put(track_id, model, track.vector)
        if match.status != "unknown":
            Names(self._db).add_match(track_id, match)
        return track_id

    def drop(self, track_ids: Iterable[int]) -> int:
        return self._db.execute(f"DELETE FROM tracks WHERE id {IN_JSON_ARRAY}", (to_json_array(track_ids),)).rowcount

    def drop_strangers(self, source: Source) -> None:
        """Apply the privacy rule of `put` to the stored tracks of `source`, after its options or names changed."""
        if source.keep_unknown:
            return
        track_ids = "SELECT id FROM tracks WHERE source = ?"
        unknown_ids = f"{track_ids} AND id NOT IN (SELECT track FROM matches UNION SELECT track FROM reviews)"
        self._db.execute(f"DELETE FROM identities WHERE track IN ({track_ids})", (source.id,))
        tables, column = (("crops", "dropped_crops", "vectors"), "track") if source.keep_boxes else (("tracks",), "id")
        for table in tables:
            self._db.execute(f"DELETE FROM {table} WHERE {column} IN ({unknown_ids})", (source.id,))

    def drop_before(self, epoch: float) -> int:
        """Delete the tracks that ended before `epoch`."""
        query = "DELETE FROM tracks WHERE end_s < ? - (SELECT epoch FROM sources WHERE sources.id = source)"
        return self._db.execute(query, (epoch,)).rowcount

    def free_numbers(self, source: Source) -> None:
        """Negate the track numbers of `source`, so that replacement tracks can use them."""
        self._db.execute("UPDATE tracks SET number = -1 - number WHERE source = ?", (source.id,))

    def get_max_number(self, source: Source) -> int:
        return self._fetch_value("SELECT max(number) FROM tracks WHERE source = ?", source.id) or 0

    def renumber(self, track_id: int, number: int) -> None:
        self._db.execute("UPDATE tracks SET number = ? WHERE id = ?", (number, track_id))

    def close_all(self) -> None:
        self._db.execute("UPDATE tracks SET is_open = 0 WHERE is_open")

    def find_id(self, source: Source, number: int) -> int | None:
        return self._fetch_value("SELECT id FROM tracks WHERE source = ? AND number = ?", source.id, number)

    def list_ids(self, source: Source) -> list[int]:
        """In the order of the track numbers."""
        return self._fetch_column("SELECT id FROM tracks WHERE source = ? ORDER BY abs(number)", source.id)

    def list_aliases(self, track_ids: Iterable[int]) -> list[int]:
        """The ids of the earlier tracks that `track_ids` have replaced."""
        return self._fetch_column(
            f"SELECT DISTINCT alias FROM track_aliases WHERE track {IN_JSON_ARRAY}", to_json_array(track_ids)
        )

    def get_summary(self) -> tuple[int, int, int]:
        """The number of tracks, the highest id, and the number of open tracks."""
        return self._db.execute("SELECT count(*), max(id), sum(is_open) FROM tracks").fetchone()

    def get_insert_version(self) -> tuple[int, int]:
        """A value that changes when a track is extracted or closed, but not when a closed one is deleted or cut."""
        last_id = self._fetch_value("SELECT seq FROM sqlite_sequence WHERE name = 'tracks'")
        cut_count = self._fetch_value("SELECT count(*) FROM decisions WHERE kind = 'cut'")  # each inserted one track
        return (last_id or 0) - cut_count, self._fetch_value("SELECT count(*) FROM tracks WHERE is_open")

    def get(self, track_id: int, model: str = "", with_crops: bool = True) -> Track:
        """Fields that were not stored are empty, and so is the vector if `model` has not embedded the track."""
        number, start, end, weight, is_open, visible_fraction, is_gray, height, noise, view_index = self._db.execute(
            f"SELECT {_COLUMNS} FROM tracks WHERE id = ?", (track_id,)
        ).fetchone()
        vector = next(iter(Vectors(self._db).get_by_ids(model, [track_id])[1]), NO_VECTOR)
        stored_crops = tuple(self.get_crops(track_id) if with_crops else ())
        view = Visibility(visible_fraction, bool(is_gray), height, noise)
        path = self.get_path(track_id)
        return Track(abs(number), start, end, vector, weight, stored_crops, path, not is_open, view, view_index)

    def read_columns(self, source: Source) -> np.ndarray:
        """Rows of id, start, end, weight, visible fraction, is_gray and displacement, ordered by track number."""
        query = f"SELECT id, {_TABLE_COLUMNS}, displacement FROM tracks WHERE source = ? ORDER BY number"
        return np.array(self._db.execute(query, (source.id,)).fetchall(), float).reshape(-1, 7)

    def read_view_indices(self, source: Source) -> dict[int, int]:
        """By track id, each view index that is not 0."""
        return dict(self._db.execute("SELECT id, view_index FROM tracks WHERE source = ? AND view_index", (source.id,)))

    def read_columns_by_ids(self, track_ids: list[int]) -> np.ndarray:
        """Rows of source id, start, end, weight, visible fraction and is_gray, ordered by track id."""
        query = f"SELECT source, {_TABLE_COLUMNS} FROM tracks WHERE id {IN_JSON_ARRAY} ORDER BY id"
        return np.array(self._db.execute(query, (to_json_array(track_ids),)).fetchall(), float).reshape(-1, 6)

    def sample(self, camera: str, count: int) -> list[int]:
        """About `count` track ids of `camera`, in consecutive blocks from up to eight of its recordings."""
        source_ids = self._fetch_column("SELECT id FROM sources WHERE camera = ? AND track_count ORDER BY name", camera)
        query, track_ids = "SELECT id FROM tracks WHERE source = ? ORDER BY number DESC LIMIT ?", list[int]()
        for stride in (len(source_ids) // 8 + 1, 1):
            for source_id in source_ids[::stride]:
                if len(track_ids) < count:
                    track_ids += self._fetch_column(query, source_id, count // min(len(source_ids), 8) + 1)
        return sorted(set(track_ids))

    def get_crops(self, track_id: int, limit: int = -1) -> list[Crop]:
        """Best first."""
        query = "SELECT time_s, quality, jpeg FROM crops WHERE track = ? ORDER BY rank LIMIT ?"
        return [Crop(*row) for row in self._db.execute(query, (track_id, limit))]

    def get_path(self, track_id: int) -> np.ndarray:
        return decode_path(self._fetch_value("SELECT boxes FROM paths WHERE track = ?", track_id))

    def iterate_paths(self, source: Source) -> Iterator[tuple[int, np.ndarray]]:
        """Each track's number and path, in order of start time."""
        query = "SELECT number, id FROM tracks WHERE source = ? ORDER BY start_s, number"
        for number, track_id in self._db.execute(query, (source.id,)).fetchall():
            if len(path := self.get_path(track_id)):
                yield number, path
