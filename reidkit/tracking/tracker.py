"""Associates detections over time by motion, and by appearance wherever motion is ambiguous."""

import math
from collections.abc import Callable, Sequence

from reidkit.media.frame import Frame
from reidkit.tracking import parameters as p
from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.association import (
    MAX_ODDS,
    Candidates,
    assign_candidates,
    compute_appearance_odds,
    compute_margin,
    compute_motion_odds,
)
from reidkit.tracking.boxes import find_overlaps
from reidkit.tracking.falls import FallRecovery
from reidkit.tracking.observations import Observation
from reidkit.tracking.occlusion import FrameLayout
from reidkit.tracking.repair import is_duplicate, join_target, split_target, undo_swap
from reidkit.tracking.target import Point, Target
from reidkit.tracking.track import NO_OFFSET, Box

Observer = Callable[[Sequence[Box], Sequence[float]], list[Observation]]
"""Embeds the crops of the given boxes, which have the given qualities."""


class Tracker:
    def __init__(self, scale: AppearanceScale, crop_count: int, fall_recovery: FallRecovery | None = None) -> None:
        self.targets: list[Target] = []
        self.time = -math.inf
        self.offset = NO_OFFSET
        """The camera's offset in the frame that is passed next."""
        self._scale, self._crop_count, self._fall_recovery = scale, crop_count, fall_recovery
        self._encounters: dict[Target, list[tuple[float, Target]]] = {}
        """For each target, the times at which it overlapped another target, in ascending order."""

    @property
    def needs_detection(self) -> bool:
        """Whether any target was missed in the latest frame, or has too few observations."""
        return any(
            target.end < self.time or (target.weight < 1 and len(target.observations) < 4) for target in self.targets
        )

    def is_stable(self, frame: Frame) -> bool:
        """Whether there are people, all detected, isolated and well observed, and none about to overlap or exit."""
        boxes = []
        for target in self.targets:
            if not target.is_static_object:
                if target.end < self.time or target.points[-1].is_crowded or target.weight < p.STABLE_MIN_WEIGHT:
                    return False
                boxes.append(target.predict_box(2 * p.STABLE_STEP_S, self.offset))
        in_frame = find_overlaps(boxes, [(0, 0, frame.width, frame.height)])
        return (
            bool(boxes)
            and all(overlaps and overlaps[0][1] >= 1 - p.OVERLAP_COVERAGE for overlaps in in_frame)
            and all(coverage <= p.OVERLAP_COVERAGE for row in find_overlaps(boxes, boxes) for _, coverage in row)
        )

    def expire_targets(self, time: float) -> list[Target]:
        """Remove and return the targets whose timeout has passed at `time`."""
        expired = [
            target
            for target in self.targets
            if time - target.end
            > (p.EDGE_TIMEOUT_S if target.end < self.time and target.points[-1].is_at_edge else p.LOST_TIMEOUT_S)
        ]
        if not expired:
            return []
        all_targets, self.targets = self.targets, [target for target in self.targets if target not in expired]
        return [target for target in expired if not is_duplicate(target, all_targets, self._scale)]

    def repeat_boxes(self, frame: Frame, extrapolate: bool = False) -> None:
        """Extend the targets that were detected last to `frame`, without a detection."""
        for target in self.targets:
            if target.end == self.time:
                box = target.predict_box(min(frame.time - self.time, p.STABLE_STEP_S) * extrapolate, self.offset)
                point = target.points[-1]._replace(frame=frame.index, time=frame.time, box=box, offset=self.offset)
                target.extend([point], [])
        self.time = frame.time

    def update(self, frame: Frame, boxes: Sequence[Box], scores: Sequence[float], observer: Observer) -> None:
        predictions = [target.motion.predict(frame.time, self.offset) for target in self.targets]
        candidates = compute_motion_odds(predictions, boxes, scores)
        motion_pairs = assign_candidates(candidates, len(self.targets))
        # One box often contains two people. The second target is then unassigned, and its predicted box is used.
        assigned_indices = set(motion_pairs.values())
        occluded = {
            target: (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            for index, (target, (x, y, width, height, _)) in enumerate(zip(self.targets, predictions, strict=True))
            if index not in assigned_indices and frame.time - target.end <= p.OCCLUSION_TIMEOUT_S and target.weight >= 1
        }
        layout = FrameLayout(boxes, scores, frame.width, frame.height, list(occluded.values()))
        unambiguous = self._select_unambiguous_pairs(layout, candidates, motion_pairs)
        observations = self._observe_detections(frame, layout, candidates, unambiguous, observer)
        assignments = self._associate_detections(layout, candidates, unambiguous, observations)
        self._recover_fallen_targets(frame, layout, assignments, observations)
        self._update_targets(frame, layout, assignments, unambiguous, observations)
        self.time = frame.time
        self._record_encounters(layout, assignments | dict(enumerate(occluded, len(boxes))))
        self._repair_targets()

    def _select_unambiguous_pairs(
        self, layout: FrameLayout, candidates: Candidates, motion_pairs: dict[int, int]
    ) -> dict[int, int]:
        return {
            index: target_index
            for index, target_index in motion_pairs.items()
            if not layout.neighbors[index] and self.targets[target_index].end == self.time
            if compute_margin(candidates, index, target_index) > p.UNAMBIGUOUS_MARGIN
            if layout.is_confident[index] or self.targets[target_index].is_static_object
        }

    def _observe_detections(
        self, frame: Frame, layout: FrameLayout, candidates: Candidates, unambiguous: dict[int, int], observer: Observer
    ) -> dict[int, Observation]:
        """Embed the ambiguous detections, and those whose target is due for an observation."""
        indices = [
            index
            for index, quality in enumerate(layout.qualities)
            if (
                is_observation_due(self.targets[unambiguous[index]], frame.time, quality)
                if index in unambiguous
                else layout.is_confident[index] or max(candidates[index].values(), default=0) > 0
            )
        ]
        boxes, qualities = list(map(layout.trim_occluded, indices)), [layout.qualities[index] for index in indices]
        return dict(zip(indices, observer(boxes, qualities), strict=True))

    def _associate_detections(
        self,
        layout: FrameLayout,
        candidates: Candidates,
        unambiguous: dict[int, int],
        observations: dict[int, Observation],
    ) -> dict[int, Target]:
        # Appearance cannot override unambiguous motion, so the scale adapts even if the card's calibration is wrong.
        fixed_indices = set(unambiguous.values())
        for index, odds in enumerate(candidates):
            if index in unambiguous:
                candidates[index] = {unambiguous[index]: MAX_ODDS}
                continue
            for target_index in odds:
                if target_index in fixed_indices:
                    odds[target_index] = -MAX_ODDS
                elif index in observations:
                    odds[target_index] += compute_appearance_odds(
                        self.targets[target_index], observations[index], layout.is_confident[index], self._scale
                    )
        pairs = assign_candidates(candidates, len(self.targets))
        return {index: self.targets[target_index] for index, target_index in pairs.items()}

    def _recover_fallen_targets(
        self, frame: Frame, layout: FrameLayout, assignments: dict[int, Target], observations: dict[int, Observation]
    ) -> None:
        """Unassigned detections of a recovered person are removed from `observations`, so that they start no track."""
        recovery, assigned = self._fall_recovery, set(assignments.values())
        for target in self.targets:
            if recovery and target not in assigned and recovery.recover_target(target, frame, self.offset, layout):
                for index, overlaps in enumerate(find_overlaps(layout.boxes, [target.points[-1].box])):
                    if index not in assignments and overlaps and overlaps[0][1] > p.NMS_IOU:
                        observations.pop(index, None)

    def _update_targets(
        self,
        frame: Frame,
        layout: FrameLayout,
        assignments: dict[int, Target],
        unambiguous: dict[int, int],
        observations: dict[int, Observation],
    ) -> None:
        """Extend the assigned targets, and add new targets to `assignments`."""
        for index, box in enumerate(layout.boxes):
            is_crowded, observation = index not in unambiguous, observations.get(index)
            score, is_at_edge = layout.scores[index], layout.is_at_edge[index]
            point = Point(frame.index, frame.time, box, score, is_at_edge, is_crowded, self.offset)
            if target := assignments.get(index):
                if observation and not is_crowded:
                    self._update_scale(observation, target, assignments)
                if observation and observation.quality >= p.MIN_RELATIVE_QUALITY * target.best_quality:
                    target.extend([point], [observation])
                else:
                    target.extend([point], [])
            elif observation and layout.is_confident[index]:
                assignments[index] = Target([point], [observation], self._crop_count)
                self.targets.append(assignments[index])

    def _update_scale(self, observation: Observation, target: Target, assignments: dict[int, Target]) -> None:
        vector = observation.vector
        impostors = [other.compute_similarity(vector) for other in assignments.values() if other is not target]
        self._scale.update(target.compute_similarity(vector), impostors, observation.quality * min(target.weight, 1))

    def _record_encounters(self, layout: FrameLayout, targets_by_index: dict[int, Target]) -> None:
        self._encounters = encounters = {target: self._encounters.get(target, []) for target in self.targets}
        for history in encounters.values():
            while history and self.time - history[0][0] > p.SWAP_WINDOW_S:
                del history[0]
        for index, neighbors in enumerate(layout.neighbors):
            for other_index in neighbors:
                first, second = targets_by_index.get(index), targets_by_index.get(other_index)
                if first and second and first is not second and (self.time, second) not in encounters[first]:
                    encounters[first].append((self.time, second))
                    encounters[second].append((self.time, first))

    def _repair_targets(self) -> None:
        observed = [target for target in self.targets if target.observations[-1].time == self.time]
        for target in observed:
            if encounters := [item for item in self._encounters[target] if item[1] in self._encounters]:
                undo_swap(target, encounters, self._scale)
        new_targets = [
            target
            for target in self.targets
            if self.time - target.start <= p.SWAP_WINDOW_S and target.weight >= p.FULL_VOTE_WEIGHT
        ]
        self.targets += filter(None, [split_target(target, new_targets, self._scale) for target in observed])
        for target in list(self.targets):
            if target.is_mergeable and join_target(target, self.targets, self._scale):
                self.targets.remove(target)


def is_observation_due(target: Target, time: float, quality: float) -> bool:
    """The interval grows with the target's weight. A crowded point or a doubled quality overrides it."""
    if quality < p.MIN_RELATIVE_QUALITY * target.best_quality:
        return False
    latest = target.observations[-1]
    if quality > 2 * latest.quality or any(point.is_crowded for point in target.points[-2:]):
        return True
    return time - latest.time >= min(p.MIN_INTERVAL_S + p.INTERVAL_PER_WEIGHT_S * target.weight, p.MAX_INTERVAL_S)
