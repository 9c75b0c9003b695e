"""Splitting a long file at keyframes, and joining the results of its segments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise

import numpy as np

from reidkit.ingest.extraction import FootageSummary
from reidkit.matching import parameters
from reidkit.matching.chains import find_continuations
from reidkit.media.video import Video, VideoSegment
from reidkit.tracking.track import Track, merge_tracks

MIN_SEGMENT_S, MAX_SEGMENT_S, TARGET_SEGMENT_COUNT = 30.0, 600.0, 16
"""Segments depend on the file alone, so the results do not depend on the worker count."""
MIN_SPLIT_DURATION_S = 150.0
MIN_PROBE_BYTES = 200_000
"""A smaller file is not opened to read its duration."""
MIN_SCAN_BYTES = 20_000_000
"""A smaller file that declares no duration is not split."""


def split_video(video: Video, file_size: int) -> list[VideoSegment]:
    """Empty for a short file. Otherwise all packets are read, which fills in `video.packet_hash`."""
    if video.playback_duration_s < MIN_SPLIT_DURATION_S if video.playback_duration_s else file_size < MIN_SCAN_BYTES:
        return []
    cuts = video.find_cuts(
        float(np.clip(video.playback_duration_s / TARGET_SEGMENT_COUNT, MIN_SEGMENT_S, MAX_SEGMENT_S))
    )
    return [VideoSegment(*ends) for ends in pairwise([None, *cuts, None])] if cuts else []


def join_summaries(summaries: Sequence[FootageSummary]) -> FootageSummary:
    """The summary of a whole file, from those of its segments in order."""
    return replace(
        summaries[0],
        duration=sum(summary.duration for summary in summaries),
        frame_count=sum(summary.frame_count for summary in summaries),
        warnings=list(dict.fromkeys(warning for summary in summaries for warning in summary.warnings)),
        damaged_frame_count=sum(summary.damaged_frame_count for summary in summaries),
        keyframe_s=max(summary.keyframe_s for summary in summaries),
    )


def join_tracks(
    segments: Iterable[tuple[FootageSummary, list[Track]]], calibration: Mapping[str, float], crop_count: int
) -> Iterator[Track]:
    """The whole file's tracks, renumbered. Only one segment and the tracks that cross into it are in memory."""
    numbers, open_tracks = count(1), list[Track]()
    boundary_s, frame_offset, first_size = 0.0, 0, None
    for summary, tracks in segments:
        first_size = first_size or (summary.width, summary.height)  # A file's boxes are in its first frame's size.
        scale = np.tile(np.divide(first_size, (summary.width or 1, summary.height or 1)), 2)
        tracks = [replace(track, path=track.path * [1, 1, *scale]) for track in tracks]
        continuations = _find_continuations_by_view(open_tracks, tracks, boundary_s, calibration)
        tracks = [_shift_track(track, boundary_s, frame_offset) for track in tracks]
        for open_index, row in continuations.items():
            tracks[row] = merge_tracks(open_tracks[open_index], tracks[row], crop_count)
        closed_tracks = [track for index, track in enumerate(open_tracks) if index not in continuations]
        boundary_s, frame_offset = boundary_s + summary.duration, frame_offset + summary.frame_count
        open_tracks = [track for track in tracks if track.end >= boundary_s - parameters.BOUNDARY_TOLERANCE_S]
        for track in closed_tracks + [
            track for track in tracks if track.end < boundary_s - parameters.BOUNDARY_TOLERANCE_S
        ]:
            yield replace(track, number=next(numbers))
    yield from (replace(track, number=next(numbers)) for track in open_tracks)


def _find_continuations_by_view(
    open_tracks: Sequence[Track], tracks: Sequence[Track], boundary_s: float, calibration: Mapping[str, float]
) -> dict[int, int]:
    """Index in `open_tracks` -> index in `tracks`."""
    continuations = {}
    for view_index in {track.view_index for track in open_tracks}:
        ending = [index for index, track in enumerate(open_tracks) if track.view_index == view_index]
        starting = [
            index
            for index, track in enumerate(tracks)
            if track.view_index == view_index and track.start <= parameters.BOUNDARY_TOLERANCE_S
        ]
        sides = [open_tracks[index] for index in ending], [tracks[index] for index in starting]
        for first, second in find_continuations(*sides, boundary_s, calibration, True):
            continuations[ending[first]] = starting[second]
    return continuations


def _shift_track(track: Track, offset_s: float, frame_offset: int) -> Track:
    crops = tuple(replace(crop, time=crop.time + offset_s) for crop in track.crops)
    path = track.path + np.array([frame_offset, offset_s, 0, 0, 0, 0])
    return replace(track, start=track.start + offset_s, end=track.end + offset_s, crops=crops, path=path)
