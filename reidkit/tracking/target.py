"""A target is the tracker's mutable state for one person: path, motion model and appearance."""

import math
from bisect import bisect_left
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from reidkit.tracking import parameters as p
from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.boxes import shift_box, transpose_box
from reidkit.tracking.kalman import KalmanFilter
from reidkit.tracking.observations import Observation, estimate_person_probability, summarize_visibility
from reidkit.tracking.track import NO_OFFSET, Box, Offset, Track, is_color_preferred, select_crops

RECENT_POINTS = 100
_SUFFIX_MATRIX = np.triu(np.ones((p.RECENT_OBSERVATIONS + 1, p.RECENT_OBSERVATIONS), np.float32))
_get_time, _get_quality = attrgetter("time"), attrgetter("quality")


class Point(NamedTuple):
    frame: int
    time: float
    box: Box
    score: float
    is_at_edge: bool
    is_crowded: bool
    """Whether motion alone did not determine the association."""
    offset: Offset = NO_OFFSET
    is_lying: bool = False

    def get_motion_box(self) -> Box:
        """The motion model's input: `box` in stabilized coordinates, and upright."""
        box = self.box if self.offset is NO_OFFSET else shift_box(self.box, -self.offset[0], -self.offset[1])
        return transpose_box(box) if self.is_lying else box


class Target:
    def __init__(self, points: list[Point], observations: list[Observation], crop_count: int) -> None:
        self.number = 0
        """Assigned when the target is first reported as visible or emitted."""
        self.is_emitted = False
        """Whether it has been emitted as a track, after which it cannot be discarded."""
        self.start = self.end = points[0].time
        self.points: list[Point] = []
        self.observations: list[Observation] = []
        """The latest RECENT_OBSERVATIONS."""
        self.vector_sum, self.weight = np.zeros_like(observations[0].vector), 0.0
        """The sums of quality times vector, and of quality, over all observations."""
        self._gray_vector_sum, self._gray_weight = self.vector_sum.copy(), 0.0
        """The same over the grayscale observations."""
        self.best_quality = 0.0
        """The highest quality in `observations`."""
        self.motion = KalmanFilter(points[0].time, points[0].get_motion_box())
        self.crop_count = crop_count
        self.fall_search_time = -math.inf
        """When the floor was last searched for this target."""
        self.occlusion_start = -math.inf
        """The value of `end` when another person last covered the undetected target."""
        self._is_displaced = False
        self._displacement_times: list[float] = []
        """The times of the first MIN_DISPLACED_STEPS points outside STATIC_RADIUS."""
        self._origin, self._score_sum, self._point_count = (self.motion.x, self.motion.y), 0.0, 0
        self._archived_observations: dict[bool, list[Observation]] = {}
        """Up to `crop_count` older observations, by whether they are grayscale."""
        self._archived_path = np.empty((0, 6))
        self._suffix_sums: tuple[np.ndarray, list[float]] | None = None
        self.extend(points, observations)

    @property
    def is_mergeable(self) -> bool:
        """Whether the target still has all its points and observations, and has not been emitted."""
        return not (self.is_emitted or self._archived_observations or len(self._archived_path))

    @property
    def has_moved(self) -> bool:
        """Whether it is displaced from its origin, or has been for MIN_DISPLACED_STEPS."""
        return self._is_displaced or len(self._displacement_times) >= p.MIN_DISPLACED_STEPS

    @property
    def is_static_object(self) -> bool:
        """Whether it has never moved, and the detector's and the inspector's scores are too low for a person."""
        if self.has_moved or (score := self.mean_score) >= p.STATIC_MAX_SCORE:
            return False
        if score < p.CONFIDENT_SCORE and self.weight < p.STATIONARY_MIN_WEIGHT:
            return True
        probability = estimate_person_probability(self._get_best_observations(4))
        return score * probability < p.STATIONARY_MIN_ODDS * (1 - score) * (1 - probability)

    @property
    def is_shadow(self) -> bool:
        observations = self._get_best_observations(3)
        return 2 * sum(observation.is_shadow for observation in observations) > len(observations)

    @property
    def mean_score(self) -> float:
        return self._score_sum / self._point_count

    @property
    def appearance(self) -> np.ndarray:
        """The weighted mean vector. Its dot product with another is the mean cosine between their crops."""
        return self.vector_sum / self.weight

    def compute_similarity(self, vector: np.ndarray) -> float:
        """The dot product of `appearance` and `vector`."""
        return float(self.vector_sum.dot(vector)) / self.weight

    def get_suffix_sums(self) -> tuple[np.ndarray, list[float]]:
        """`vector_sum` and `weight` of `observations[index:]`, for each index up to and including the length."""
        if self._suffix_sums is None:
            count, weights = len(self.observations), [0.0]
            for observation in reversed(self.observations):
                weights.append(weights[-1] + observation.quality)
            vectors = np.array([observation.weighted_vector for observation in self.observations])
            self._suffix_sums = _SUFFIX_MATRIX[: count + 1, :count].dot(vectors), weights[::-1]
        return self._suffix_sums

    def find_observation(self, time: float) -> int:
        """The index of the first observation at or after `time`."""
        return bisect_left(self.observations, time, key=_get_time)

    def predict_box(self, elapsed_s: float, offset: Offset) -> Box:
        """The latest box, extrapolated by `elapsed_s` at the current velocity, in a frame with `offset`."""
        point = self.points[-1]
        dx = self.motion.velocity_x * elapsed_s + offset[0] - point.offset[0]
        dy = self.motion.velocity_y * elapsed_s + offset[1] - point.offset[1]
        return shift_box(point.box, dx, dy)

    def extend(self, points: list[Point], observations: list[Observation]) -> None:
        motion = self.motion
        for point in points:
            if self.points:
                motion.update(point.time, point.get_motion_box(), point.is_crowded)
            self.points.append(point)
            self.end = point.time
            self._score_sum += point.score
            self._point_count += 1
            self._is_displaced = math.dist((motion.x, motion.y), self._origin) > p.STATIC_RADIUS * motion.height
            if self._is_displaced and len(self._displacement_times) < p.MIN_DISPLACED_STEPS:
                self._displacement_times.append(point.time)
        if not observations:
            return
        for observation in observations:
            self._accumulate_observation(observation, 1)
        self.observations += observations
        if oldest := self.observations[: -p.RECENT_OBSERVATIONS]:
            for observation in oldest:
                archive = self._archived_observations.setdefault(observation.visibility.is_gray, [])
                archive[:] = select_crops([*archive, observation], self.crop_count)
            del self.observations[: len(oldest)]
        self._refresh_observations()

    def archive_points(self, max_rows: float) -> None:
        """Bound the memory of a long track: older points become array rows, which are subsampled to `max_rows`."""
        if len(self.points) > 2 * RECENT_POINTS:
            path = np.concatenate([self._archived_path, _to_rows(self.points[:-RECENT_POINTS])])
            self._archived_path = path if len(path) <= max_rows else path[::2]
            del self.points[:-RECENT_POINTS]

    def compress_images(self) -> None:
        for observation in self.observations:
            observation.compress_image()

    def cut(self, time: float) -> tuple[list[Point], list[Observation]]:
        """Remove and return the points and observations from `time` on. Requires `can_cut(time)`."""
        index = self.find_observation(time)
        self.observations, observations = self.observations[:index], self.observations[index:]
        for observation in observations:
            self._accumulate_observation(observation, -1)
        self._refresh_observations()
        # The filter cannot be rewound, so all unarchived points are removed, and the kept ones are replayed.
        self._score_sum -= sum(point.score for point in self.points)
        self._point_count -= len(self.points)
        del self._displacement_times[bisect_left(self._displacement_times, self.points[0].time) :]
        index = bisect_left(self.points, time, key=_get_time)
        kept_points, points, self.points = self.points[:index], self.points[index:], []
        self.motion = KalmanFilter(kept_points[0].time, kept_points[0].get_motion_box())
        self.extend(kept_points, [])
        return points, observations

    def can_cut(self, time: float) -> bool:
        return self.points[0].time < time and self.observations[0].time < time

    def get_path(self) -> np.ndarray:
        return np.concatenate([self._archived_path, _to_rows(self.points)])

    def to_track(self, closed: bool, scale: AppearanceScale) -> Track:
        """The vector and the crops are all color or all grayscale, since the matcher has a gallery for each.

        Crops beyond NEUTRAL_DISTANCE from that vector may show another person, and are omitted.
        """
        is_gray = not is_color_preferred(self.weight - self._gray_weight, self._gray_weight)
        vector_sum, weight = self._gray_vector_sum, self._gray_weight
        if not is_gray:
            vector_sum, weight = self.vector_sum - vector_sum, self.weight - weight
        recent = [observation for observation in self.observations if observation.visibility.is_gray == is_gray]
        candidates = self._archived_observations.get(is_gray, []) + recent
        distances = [scale.compute_distance(vector_sum.dot(item.vector) / weight) for item in candidates]
        max_distance = max(p.NEUTRAL_DISTANCE, min(distances))
        inliers = [item for item, distance in zip(candidates, distances, strict=True) if distance <= max_distance]
        selected = select_crops(inliers, self.crop_count)
        selected.sort(key=_get_quality, reverse=True)
        vector = (vector_sum / np.linalg.norm(vector_sum)).astype(np.float32)
        crops, visibility = tuple(observation.crop for observation in selected), summarize_visibility(selected)
        return Track(self.number, self.start, self.end, vector, weight, crops, self.get_path(), closed, visibility)

    def _get_best_observations(self, count: int) -> list[Observation]:
        return sorted(self.observations, key=_get_quality, reverse=True)[:count]

    def _accumulate_observation(self, observation: Observation, sign: int) -> None:
        vector = observation.weighted_vector if sign > 0 else -observation.weighted_vector
        self.vector_sum += vector
        self.weight += sign * observation.quality
        if observation.visibility.is_gray:
            self._gray_vector_sum += vector
            self._gray_weight += sign * observation.quality

    def _refresh_observations(self) -> None:
        self.best_quality, self._suffix_sums = max(map(_get_quality, self.observations)), None


def _to_rows(points: list[Point]) -> np.ndarray:
    return np.array([(point.frame, point.time, *point.box) for point in points], float)
