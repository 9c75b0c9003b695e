"""Synthetic embeddings, for which the correct names and links are known."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reidkit.gallery.loading import Gallery, Photo
from reidkit.matching.table import TrackTable
from reidkit.runtime.calibration import measure_calibration
from reidkit.tracking.track import Track

DIMENSIONS = 96


def normalize(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


class SyntheticSite:
    """A vector is the sum of a person's direction, a camera's direction and noise."""

    def __init__(self, camera_weight=0.3, seed=0):
        self.rng = np.random.default_rng(seed)
        self.people, self.cameras = self._sample_directions(3000), camera_weight * self._sample_directions(2)
        person_ids = np.arange(600) // 3
        vectors = self.people[person_ids] + 0.3 * self._sample_directions(1) + 0.4 * self._sample_directions(600)
        self.calibration = measure_calibration(normalize(vectors), person_ids, 0 * person_ids)

    def _sample_directions(self, count):
        return normalize(self.rng.normal(size=(count, DIMENSIONS)))

    def sample_vectors(self, person_ids, camera=0):
        noise = 0.4 * self._sample_directions(len(person_ids))
        return normalize(self.people[list(person_ids)] + self.cameras[camera] + noise)

    def create_gallery(self, person_ids, camera=0):
        photos = [Photo(Path(), str(person_id), None, 64, 128) for person_id in person_ids]
        return Gallery(photos, self.sample_vectors(person_ids, camera), self.calibration)

    def create_track(self, number, person_id, start, end, closed=True, weight=5.0):
        return Track(number, start, end, self.sample_vectors([person_id])[0], weight, (), np.zeros((1, 6)), closed)

    def create_table(self, person_ids, interval_s=3.0, camera=0):
        """Tracks of 10 s that start every `interval_s`."""
        starts = interval_s * np.arange(len(person_ids))
        tracks = [
            self.create_track(10**6 * camera + row, person_id, starts[row], starts[row] + 10)
            for row, person_id in enumerate(person_ids)
        ]
        table = TrackTable.from_tracks(tracks)
        return replace(table, vectors=self.sample_vectors(person_ids, camera)) if camera else table
