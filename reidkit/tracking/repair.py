"""Corrects association errors afterwards: undoes swaps, splits a track of two people, and joins fragments."""

import math
from bisect import bisect_left

import numpy as np

from reidkit.tracking import parameters as p
from reidkit.tracking.appearance import AppearanceScale
from reidkit.tracking.boxes import compute_iou
from reidkit.tracking.target import Target
from reidkit.tracking.track import interpolate_boxes


def undo_swap(target: Target, encounters: list[tuple[float, Target]], scale: AppearanceScale) -> None:
    """Exchange the suffixes of two targets after an encounter, if each suffix is nearer to the other's prefix.

    `encounters` holds the times at which `target` overlapped another target.
    """
    best_swap, best_gain = None, p.SWAP_MIN_GAIN
    latest_vector = target.observations[-1].vector
    is_related: dict[Target, bool] = {}
    for encounter_time, other in encounters:
        if other not in is_related:
            distance = scale.compute_distance(other.compute_similarity(latest_vector))
            is_related[other] = distance < p.MAX_RELATED_DISTANCE
        time = encounter_time + 1e-3
        can_swap = is_related[other] and target.can_cut(time) and other.can_cut(time)
        if can_swap and (gain := _compute_swap_gain(target, other, time, scale)) > best_gain:
            best_swap, best_gain = (time, other), gain
    if best_swap:
        time, other = best_swap
        suffix, other_suffix = target.cut(time), other.cut(time)
        target.extend(*other_suffix)
        other.extend(*suffix)


def _compute_swap_gain(first: Target, second: Target, time: float, scale: AppearanceScale) -> float:
    """The weighted decrease in the distances from suffix to prefix, if the suffixes from `time` on are exchanged."""
    prefixes, suffixes = [], []
    for target in first, second:
        (vector_sums, weights), index = target.get_suffix_sums(), target.find_observation(time)
        prefixes.append((target.vector_sum - vector_sums[index], max(target.weight - weights[index], 1e-6)))
        suffixes.append((vector_sums[index], weights[index]))
    gain = 0.0
    for sign, (suffix_sum, suffix_weight) in zip((1, -1), suffixes, strict=True):
        if suffix_weight > 0:
            to_first, to_second = [
                scale.compute_distance(float(prefix_sum.dot(suffix_sum)) / (prefix_weight * suffix_weight))
                for prefix_sum, prefix_weight in prefixes
            ]
            gain += sign * (to_first - to_second) * min(suffix_weight / p.FULL_VOTE_WEIGHT, 1)
    return gain * min(prefixes[0][1], prefixes[1][1], p.FULL_VOTE_WEIGHT) / p.FULL_VOTE_WEIGHT


def split_target(target: Target, new_targets: list[Target], scale: AppearanceScale) -> Target | None:
    """If the target's appearance has a change point, cut it there and return the suffix as a new target.

    `new_targets` started recently. One of them may be the person whom `target` followed at first.
    """
    competitors = [
        other
        for other in new_targets
        if other.start > target.start
        and scale.compute_distance(target.compute_similarity(other.appearance)) < p.JOIN_MAX_DISTANCE
        and _is_reachable(target, other)
    ]
    split_index, distance = _find_change_point(target, competitors, scale)
    if not split_index:
        return None
    frames = [point.frame for point in target.points]
    before, after = (bisect_left(frames, target.observations[index].frame) for index in (split_index - 1, split_index))
    crowded = [index for index in range(before, after + 1) if target.points[index].is_crowded]
    if before == after or (not crowded and distance < p.SPLIT_DISTANCE_ISOLATED):
        return None
    # Crowded points between the two observations could belong to either person, so they are dropped.
    crowded = crowded or [before, after]
    end, start = (target.points[max(index, before + 1)].time for index in (crowded[0], crowded[-1]))
    points, observations = target.cut(end)
    return Target([point for point in points if point.time >= start], observations, target.crop_count)


def _find_change_point(target: Target, competitors: list[Target], scale: AppearanceScale) -> tuple[int, float]:
    """The observation index at which the distance between prefix and suffix exceeds its threshold most, and that
    distance. The index is 0 if there is none.

    Motion says nothing about who emerges from a long occlusion, so there the threshold is that of `join_target`.
    It is lower still if a competitor starts after the prefix, and resembles it much more than the suffix does.
    """
    best_index, best_distance, best_excess = 0, 0.0, 0.0
    if target.weight < 2 * p.SPLIT_MIN_WEIGHT:
        return best_index, best_distance
    suffix_sums, suffix_weights = target.get_suffix_sums()
    products = np.matmul((target.vector_sum - suffix_sums)[:, None], suffix_sums[..., None]).ravel().tolist()
    for index in range(1, len(target.observations)):
        suffix_weight = suffix_weights[index]
        prefix_weight = target.weight - suffix_weight
        if suffix_weight >= p.SPLIT_MIN_WEIGHT <= prefix_weight:
            distance = scale.compute_distance(products[index] / (prefix_weight * suffix_weight))
            if competitors or distance > p.JOIN_MAX_DISTANCE:
                distance -= p.DISTANCE_UNCERTAINTY / math.sqrt(min(prefix_weight, suffix_weight))
                prefix_end = target.observations[index - 1].time
                gap_s = target.observations[index].time - prefix_end
                threshold = p.JOIN_MAX_DISTANCE if gap_s > p.OCCLUSION_TIMEOUT_S else p.SPLIT_DISTANCE_CROWDED
                for competitor in competitors:
                    if competitor.start > prefix_end:
                        prefix = (target.vector_sum - suffix_sums[index]) / prefix_weight
                        competitor_distance = scale.compute_distance(competitor.compute_similarity(prefix))
                        threshold = min(threshold, max(competitor_distance, 0) + p.SWAP_MIN_GAIN)
                if distance - threshold > best_excess:
                    best_index, best_distance, best_excess = index, distance, distance - threshold
    return best_index, best_distance


def join_target(later: Target, targets: list[Target], scale: AppearanceScale) -> bool:
    """Append `later` to the one earlier target that resembles it and ended nearby. Returns whether there is one."""
    min_end, max_end = later.start - p.LOST_TIMEOUT_S, min(later.end, later.start + p.JOIN_MAX_OVERLAP_S)
    candidates = [target for target in targets if min_end <= target.end < max_end and _is_reachable(target, later)]
    if not candidates:
        return False
    appearance = later.appearance
    distances = [scale.compute_distance(target.compute_similarity(appearance)) for target in candidates]
    distance, runner_up = sorted([*distances, math.inf])[:2]
    best = candidates[distances.index(distance)]
    uncertainty = p.DISTANCE_UNCERTAINTY / math.sqrt(min(best.weight, later.weight))
    if distance + uncertainty > p.JOIN_MAX_DISTANCE or runner_up - distance < p.JOIN_MIN_MARGIN:
        return False
    best.cut(later.start)
    best.extend(later.points, later.observations)
    return True


def _is_reachable(earlier: Target, later: Target) -> bool:
    """Whether a person can move to the first point of `later` from the preceding point of `earlier`."""
    if not earlier.can_cut(later.start):
        return False
    last, first = next(point for point in reversed(earlier.points) if point.time < later.start), later.points[0]
    last_box, first_box = last.get_motion_box(), first.get_motion_box()
    left, top, right, bottom = (end - start for start, end in zip(last_box, first_box, strict=True))
    height = max(last_box[3] - last_box[1], first_box[3] - first_box[1])
    displacement = math.hypot(left + right, top + bottom) / 2 / height
    return displacement < p.JOIN_RADIUS + p.MAX_SPEED * (first.time - last.time)


def is_duplicate(target: Target, targets: list[Target], scale: AppearanceScale) -> bool:
    """Whether `target` is short, and repeats the boxes and the appearance of a part of a longer target."""
    if target.is_emitted or target.end - target.start >= p.SHORT_TRACK_S:
        return False
    path = target.get_path()
    return any(
        scale.compute_distance(other.compute_similarity(target.appearance)) < p.MAX_RELATED_DISTANCE
        and np.diag(compute_iou(path[:, 2:], interpolate_boxes(other.get_path(), path[:, 1]))).mean() > p.DUPLICATE_IOU
        for other in targets
        if other.start < target.start and target.end < other.end
    )
