"""Committing recordings to a run in place of their earlier results."""

import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reidkit.gallery.loading import Gallery
from reidkit.matching.matcher import UNKNOWN, Match
from reidkit.matching.reviews import ReviewConstraints
from reidkit.runs.naming import match_recordings
from reidkit.runs.people import is_gallery_current, sync_people
from reidkit.runs.recordings import Recording, StoredTracks, embed_missing_vectors, group_by_camera
from reidkit.runs.tombstones import is_erased
from reidkit.runs.track_edits import replay_edits
from reidkit.runs.track_remapping import TrackRemapping, prepare_tracks, remap_tracks
from reidkit.runtime.runner import Runner
from reidkit.store.directory import get_tracks_path
from reidkit.store.rows import Review, Source
from reidkit.store.store import Store

COMMIT_INTERVAL_S = 1.0


@dataclass
class RunWriter:
    """Names the tracks of recordings that do not keep strangers, since that decides which tracks are stored.

    `refresh_run` names the others. Until then, and without a `gallery`, a track has the name of the one it replaces.
    """

    store: Store
    embedder: Runner
    gallery: Gallery | None
    false_match_rate: float
    nameable_keys: set[int] | None = None
    """If not None, other tracks get no name."""
    imported_reviews: Mapping[int, list[Review]] = field(default_factory=dict)
    """The reviews that tracks have in another run, by key."""
    has_deleted_tracks: bool = False

    def write_recordings(self, recordings: Sequence[Recording]) -> None:
        """`recordings` is the run's whole content. Each one is replaced atomically, so a kill loses none."""
        new_recordings = [recording for recording in recordings if recording.first_key]
        for recording in new_recordings:
            replay_edits(self.store, recording, self.embedder)
        remappings = {recording: self._remap(recording) for recording in new_recordings}
        matches = self._match(recordings, remappings)
        # Stored recordings come first, since one may have to give up its name.
        pending = deque(sorted(recordings, key=remappings.__contains__))
        while pending:
            with self.store.transaction():
                matches = self._drop_stale_names(matches)
                deadline = time.monotonic() + COMMIT_INTERVAL_S
                while pending and time.monotonic() < deadline:
                    recording = pending.popleft()
                    recording_matches = matches if self._needs_names(recording) else None
                    if recording in remappings:
                        self._replace_tracks(recording, remappings[recording], recording_matches)
                    else:
                        self._update_source(recording, recording_matches)

    def _needs_names(self, recording: Recording) -> bool:
        return bool(self.gallery) and not (recording.source.keep_unknown or recording.has_final_names)

    def _remap(self, recording: Recording) -> TrackRemapping:
        fingerprint, stored_tracks = self.embedder.fingerprint, StoredTracks(self.store, recording.source)
        old_tracks = prepare_tracks(stored_tracks.iterate_tracks(fingerprint, with_crops=False), self.embedder)
        if not old_tracks:
            return TrackRemapping({}, {})
        new_tracks = prepare_tracks(recording.tracks.iterate_tracks(fingerprint, with_crops=False), self.embedder)
        return remap_tracks(old_tracks, new_tracks, self.embedder.card.calibration)

    def _match(
        self, recordings: Sequence[Recording], remappings: Mapping[Recording, TrackRemapping]
    ) -> dict[int, Match]:
        """By key. The reviews that are read here only constrain the matcher; none is written back."""
        cameras = [group for group in group_by_camera(recordings).values() if any(map(self._needs_names, group))]
        if not (self.gallery and cameras):
            return {}
        sync_people(self.store, self.gallery)
        replaced_ids = [
            track_id for recording in remappings for track_id in self.store.tracks.list_ids(recording.source)
        ]
        embed_missing_vectors(self.store, self.embedder, replaced_ids)
        reviews = defaultdict(list, {key: list(imported) for key, imported in self.imported_reviews.items()})
        for review in self.store.reviews.list_all():
            reviews[review.track_id].append(review)
        for recording, remapping in remappings.items():
            for new_id, old_ids in remapping.predecessor_ids.items():
                reviews[recording.first_key + new_id] += [review for old_id in old_ids for review in reviews[old_id]]
        constraints = ReviewConstraints.from_verdicts(
            (key, review.person, review.verdict)
            for key, track_reviews in reviews.items()
            for review in sorted(track_reviews, key=lambda review: review.time)
        )
        cohort = [recording for group in cameras for recording in group]
        matches = match_recordings(cohort, self.gallery, self.embedder.fingerprint, self.false_match_rate, constraints)
        for recording in cohort:
            if recording.static_boxes:  # Their tracks are not stored, and later files need their positions.
                recording.source.read_options = recording.source.read_options | {"static_boxes": recording.static_boxes}
        return {key: match for key, match in matches.items() if self.nameable_keys is None or key in self.nameable_keys}

    def _drop_stale_names(self, matches: dict[int, Match]) -> dict[int, Match]:
        """Somebody who has been erased or renamed since the gallery was loaded must not return under their old name."""
        if not (self.gallery and matches) or is_gallery_current(self.store, self.gallery):
            return matches
        names = {photo.person for photo in self.gallery.photos if photo.path.parent.exists()}
        names -= self.store.journal.get_pending_erasures()[0]
        return {
            key: match._replace(runner_up=match.runner_up if match.runner_up in names else None)
            for key, match in matches.items()
            if match.person in names
        }

    def _update_source(self, recording: Recording, matches: Mapping[int, Match] | None) -> None:
        assert isinstance(recording.tracks, StoredTracks)
        store, source, previous = self.store, recording.source, recording.tracks.source
        if source.name != previous.name:
            get_tracks_path(store.directory, source.name).unlink(missing_ok=True)
        if source != previous:
            store.sources.put(source)
        if matches is not None:
            track_ids = store.tracks.list_ids(source)
            store.names.put_matches(source, {key: matches[key] for key in track_ids if key in matches})
        if (source.keep_unknown, source.keep_boxes) != (previous.keep_unknown, previous.keep_boxes):
            store.tracks.drop_strangers(source)
            self.has_deleted_tracks = True

    def _replace_tracks(
        self, recording: Recording, remapping: TrackRemapping, matches: Mapping[int, Match] | None
    ) -> None:
        """Runs in a write transaction, and reads decisions and erasures there, so none made meanwhile is lost."""
        store, source, fingerprint = self.store, recording.source, self.embedder.fingerprint
        get_tracks_path(store.directory, source.name).unlink(missing_ok=True)
        store.sources.put(source)
        old_ids, old_matches = set(store.tracks.list_ids(source)), store.names.get_matches(source)
        decided_ids, tombstones = (
            store.decisions.list_decided_track_ids(source),
            store.tombstones.list_for_source(source),
        )
        self.has_deleted_tracks |= bool(old_ids) and not source.keep_unknown
        store.tracks.free_numbers(source)

        def is_required(new_id: int) -> bool:
            key = recording.first_key + new_id
            is_stranger = matches is not None and key not in matches and key not in self.imported_reviews
            return source.keep_boxes or not is_stranger or new_id in remapping.predecessor_ids

        successor_ids: dict[int, int] = {}
        for new_id, track in recording.tracks.iterate_tracks(fingerprint, is_required):
            if is_erased(track, tombstones):
                continue
            key, old_id = recording.first_key + new_id, remapping.reused_ids.get(new_id)
            old_id = old_id if old_id in old_ids else None
            match = old_matches.get(old_id or 0, UNKNOWN) if matches is None else matches.get(key, UNKNOWN)
            is_decided = not decided_ids.isdisjoint(remapping.predecessor_ids.get(new_id, ()))
            reviews = self.imported_reviews.get(key, [])
            if track_id := store.tracks.put(source, track, fingerprint, match, old_id, is_decided or bool(reviews)):
                successor_ids[new_id] = track_id
                self._import_reviews(track_id, reviews)
        successions = [
            (old_id, track_id)
            for new_id, track_id in successor_ids.items()
            for old_id in old_ids.intersection(remapping.predecessor_ids.get(new_id, ()))
        ]
        self._retire_tracks(source, old_ids, decided_ids, successions)

    def _import_reviews(self, track_id: int, reviews: list[Review]) -> None:
        """A later review in this run takes precedence."""
        own_reviews = self.store.reviews.list_for_track(track_id) if reviews else []
        latest_time = max((review.time for review in own_reviews), default=0)
        for review in reviews:
            if review.time > latest_time:
                self.store.reviews.put(replace(review, track_id=track_id))

    def _retire_tracks(
        self, source: Source, old_ids: set[int], decided_ids: set[int], successions: list[tuple[int, int]]
    ) -> None:
        """Pass the decisions on along `successions`, pairs of an old and a new id, and drop the replaced tracks."""
        store = self.store
        # New ids inherit first, while each reused id still holds only its own decisions.
        for old_id, track_id in sorted(successions, key=lambda pair: pair[1] in old_ids):
            if old_id != track_id:
                store.decisions.inherit(old_id, track_id)
        # A track with a decision stays even if the new extraction did not detect its person.
        orphan_ids = (old_ids & decided_ids).difference(old_id for old_id, _ in successions)
        if orphan_ids:
            max_number = max(source.track_count, store.tracks.get_max_number(source))
            for number, track_id in enumerate(sorted(orphan_ids), max_number + 1):
                store.tracks.renumber(track_id, number)
        if not source.keep_unknown:
            store.identities.drop(list(old_ids))
        store.tracks.drop(old_ids.difference(orphan_ids, (track_id for _, track_id in successions)))
