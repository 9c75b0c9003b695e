"""Random sites of every size and form, staged from embedded crops."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidkit.gallery.loading import Gallery, Photo
from reidkit.matching.table import TrackTable
from reidkit.vectors import l2_normalize
from tools.scorer.crops import FORMS, HALF_BODY_RANGE, QUALITIES, People

PEOPLE_COUNTS = 1, 2, 3, 5, 5, 9, 9, 9, 20, 20, 50, 50, 150
GALLERY_SIZES = 1, 1, 4, 4, 20, 100
TRACK_DURATION_S = 10.0
GLIMPSE_PROBABILITY = 0.1


@dataclass(frozen=True)
class Site:
    tables: list[TrackTable]
    """One for each camera."""
    person_ids: np.ndarray
    """For each row of the concatenated tables."""
    conditions: dict[str, object]
    gallery: Gallery | None = None
    """Its names are person ids."""


class _Stage:
    """The conditions of one site, and the sampling of its tracks."""

    def __init__(self, rng: np.random.Generator, people: People) -> None:
        self.rng, self.people = rng, people
        self.quality, self.form = rng.integers(len(QUALITIES)), rng.choice(len(FORMS), p=[0.5, 0.25, 0.25])
        self.people_count = rng.choice(PEOPLE_COUNTS)
        self.is_alike = self.people_count <= 20 and rng.random() < 0.4
        self.return_probability = rng.choice([0, 0.3, 1]) if self.people_count > 2 else rng.choice([0, 1, 1])
        # Where people show the same views at every visit, as in long tracks or at a door, their tracks nearly repeat.
        self.repeat_noise = rng.uniform(0.2, 0.6) * (rng.random() < 0.35)
        self._max_visits = int(np.clip(150 // self.people_count, 2, 12))
        # An offset that all vectors share stands for a site or a camera that is further from the training data.
        directions = l2_normalize(rng.normal(size=(3, people[0].shape[-1])))
        lengths = rng.uniform(0, [0.7, 0.5, 0.5]) * (rng.random(3) < 0.5)
        offsets = (directions * lengths[:, None]).astype(np.float32)
        self._offsets = offsets[0] + offsets[1:]
        self.order = self._shuffle_people()

    def _shuffle_people(self) -> np.ndarray:
        """With `is_alike`, the third of the people who are most similar to a random person come first."""
        order = self.rng.permutation(len(self.people))
        if not self.is_alike:
            return order
        centroids = l2_normalize(np.array([self.people[person_id][0, 0].mean(axis=0) for person_id in order]))
        cosines = centroids[1:] @ centroids[0]
        return order[1:][np.argsort(cosines < np.quantile(cosines, 2 / 3), kind="stable")]

    def add_look_alikes(self) -> None:
        """Reorder the people so that every third is followed by the most similar other person of the data set."""
        centroids = l2_normalize(np.array([vectors[0, 0].mean(axis=0) for vectors in self.people]))
        nearest = (centroids @ centroids.T - 2 * np.eye(len(centroids))).argmax(axis=1)
        order = np.insert(self.order, np.arange(1, len(self.order), 3), nearest[self.order[:-1:3]])
        self.order = order[np.sort(np.unique(order, return_index=True)[1])]

    def get_crops(self, person_id: int, camera: int, form: int | None = None, use_all: bool = False) -> np.ndarray:
        """The vectors of the person's half of the crops for `camera`, which is 0 or 1, or of all of them."""
        vectors = self.people[person_id][self.quality, self.form if form is None else form]
        middle = (len(vectors) + 1) // 2
        return l2_normalize((vectors if use_all else np.split(vectors, [middle])[camera]) + self._offsets[camera])

    def split_visits(self, crops: np.ndarray) -> list[np.ndarray]:
        """No crop is in two tracks, unless the site has `repeat_noise`."""
        if self.repeat_noise:
            visit_count = (
                self.rng.integers(2, self._max_visits + 1) if self.rng.random() < self.return_probability else 1
            )
            return [self.resample_crops(crops) for _ in range(visit_count)]
        if len(crops) > 1 and self.rng.random() < self.return_probability:
            return np.array_split(crops, self.rng.integers(2, min(len(crops), 8) + 1))
        return [crops if self.rng.random() < 0.7 else crops[:1]]

    def resample_crops(self, crops: np.ndarray) -> np.ndarray:
        """A track of 2 to 30 crops, drawn with replacement, with one random offset."""
        offset = self.repeat_noise * l2_normalize(self.rng.normal(size=(1, crops.shape[1])))
        return (crops[self.rng.integers(len(crops), size=round(2 * 15 ** self.rng.random()))] + offset).astype(
            np.float32
        )

    def build_table(self, visits: list[tuple[int, np.ndarray]], first_key: int = 0) -> tuple[TrackTable, np.ndarray]:
        """One camera's tracks and their person ids, from each track's person id and crop vectors."""
        rng, count = self.rng, len(visits)
        person_ids = np.array([person_id for person_id, _ in visits])
        vectors = l2_normalize(np.array([crops.sum(axis=0) for _, crops in visits]))
        weights = np.array([len(crops) for _, crops in visits]) * rng.uniform(0.7, 3, count)
        # A glimpse has little evidence, and is partly occluded by another track.
        is_glimpse = rng.random(count) < GLIMPSE_PROBABILITY
        weights[is_glimpse] = rng.uniform(0.1, 1, is_glimpse.sum())
        occlusions = (is_glimpse * rng.random(count) * (1 - weights).clip(0)).astype(np.float32)
        vectors = l2_normalize(vectors + occlusions[:, None] * vectors[rng.permutation(count)])
        starts, keys = self._schedule_tracks(person_ids), first_key + np.arange(count)
        visible = np.full(count, np.mean(HALF_BODY_RANGE) if FORMS[self.form] == "half" else 1.0)
        is_gray = np.full(count, FORMS[self.form] == "gray")
        columns = starts, starts + TRACK_DURATION_S, vectors, weights, visible, is_gray, keys.copy(), starts * np.nan
        return TrackTable(keys, *columns), person_ids

    def _schedule_tracks(self, person_ids: np.ndarray) -> np.ndarray:
        """Start times in a crowd or one at a time, with returns at random or soon. Nobody is in view twice at once."""
        interval_s, priorities = self.rng.choice([2.5, 6, 30]), self.rng.random(len(person_ids))
        if self.rng.random() < 0.3:
            priorities = self.rng.random(person_ids.max() + 1)[person_ids] + priorities * 8 / len(person_ids)
        starts, free_times = np.zeros(len(person_ids)), {}
        for rank, row in enumerate(np.argsort(priorities)):
            starts[row] = max(rank * interval_s, free_times.get(person_ids[row], 0))
            free_times[person_ids[row]] = starts[row] + TRACK_DURATION_S + 1
        return starts

    def describe(self) -> dict[str, object]:
        return {
            "form": FORMS[self.form],
            "people": int(self.people_count),
            "alike": bool(self.is_alike),
            "repeats": bool(self.repeat_noise),
        }


def stage_linking_site(rng: np.random.Generator, people: People) -> Site:
    """One camera, two cameras, or one camera for each track."""
    stage, layout = _Stage(rng, people), rng.choice(["one", "two", "many"], p=[0.35, 0.45, 0.2])
    if stage.people_count > 2 and rng.random() < 0.4:
        stage.add_look_alikes()
    cameras: list[list[tuple[int, np.ndarray]]] = [[], []]
    crossing_probability, use_all = rng.choice([0.1, 0.5, 1, 1]), layout == "one" and rng.random() < 0.5
    for person_id in stage.order[: stage.people_count]:
        visited = [0] if layout == "one" else [0, 1] if rng.random() < crossing_probability else [rng.integers(2)]
        for camera in visited:
            crops = stage.get_crops(person_id, camera, use_all=use_all)
            cameras[camera] += [(person_id, part) for part in stage.split_visits(crops)]
    built = [stage.build_table(visits, index << 20) for index, visits in enumerate(cameras) if visits]
    tables = [table for table, _ in built]
    if layout == "many":
        tables = [table.take(slice(row, row + 1)) for table in tables for row in range(len(table))]
    conditions = stage.describe() | {"cameras": str(layout), "returns": float(stage.return_probability)}
    return Site(tables, np.concatenate([person_ids for _, person_ids in built]), conditions)


def stage_naming_site(rng: np.random.Generator, people: People, calibration: dict) -> Site:
    """One camera, and a gallery of one to three photos a person from that camera or from the other."""
    stage, is_same_camera = _Stage(rng, people), rng.random() < 0.4
    gallery_size, camera = rng.choice(GALLERY_SIZES), rng.integers(2)
    enrolled, strangers = np.split(stage.order, [min(gallery_size, len(people) // 2)])
    present_count = min(rng.binomial(stage.people_count, rng.choice([0, 0.5, 0.8])), len(enrolled))
    photo_form = FORMS.index("whole") if FORMS[stage.form] == "half" and not is_same_camera else stage.form
    photo_count, photos, visits = rng.choice([1, 3, 3]), {}, []
    for person_id in enrolled:
        photos[person_id] = stage.get_crops(person_id, camera if is_same_camera else 1 - camera, photo_form)
        if is_same_camera and stage.repeat_noise:
            photos[person_id] = l2_normalize(stage.resample_crops(photos[person_id]))
        elif is_same_camera:
            photos[person_id] = photos[person_id][: len(photos[person_id]) // 2 or 1]
        photos[person_id] = photos[person_id][:photo_count]
    for person_id in [*enrolled[:present_count], *strangers[: stage.people_count - present_count]]:
        crops = stage.get_crops(person_id, camera)
        if len(crops := crops[len(photos.get(person_id, ())) * (is_same_camera and not stage.repeat_noise) :]):
            visits += [(person_id, part) for part in stage.split_visits(crops)]
    if not visits:
        return stage_naming_site(rng, people, calibration)
    labels = [Photo(Path(), str(person_id), None, 64, 128) for person_id, rows in photos.items() for _ in rows]
    gallery = Gallery(labels, np.concatenate([*photos.values()]), calibration)
    table, person_ids = stage.build_table(visits)
    conditions = stage.describe() | {"gallery": int(gallery_size), "same camera": bool(is_same_camera)}
    return Site([table], person_ids, conditions, gallery)
