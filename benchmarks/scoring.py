"""Comparing a run's boxes, names and identities with a task's ground truth.

A task is a directory with videos/ and truth.csv, whose columns are frame (from 1), person, x, y, w, h, and video if
there are several. A lookup task also has galleries, in directories called gallery-*. A run needs `--save-tracks`.
"""

import csv
from collections import Counter, defaultdict
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from reidkit.store.directory import get_tracks_path
from reidkit.tracking.boxes import compute_iou

MIN_IOU = 0.3
"""The IoU from which a box shows a person. It is low, since some sets' true boxes are loose."""


class FrameOverlaps(NamedTuple):
    """One frame: its tracks as (video, number), its people, and the IoU of each track with each person."""

    tracks: list
    people: list
    ious: np.ndarray


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def list_videos(task):
    directory = task / "videos"
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def iterate_frames(task, run):
    videos, boxes_by_frame = list_videos(task), defaultdict(lambda: ({}, {}))
    for video in videos:
        for frame, track, *box in csv.reader(get_tracks_path(run, video).read_text().splitlines()):
            boxes_by_frame[video, int(frame)][0][video, int(track)] = box[:4]
    for row in read_csv(task / "truth.csv"):
        boxes_by_frame[row.get("video", videos[0]), int(row["frame"])][1][row["person"]] = [row[key] for key in "xywh"]
    for tracked, expected in boxes_by_frame.values():
        boxes = (np.array(list(side.values()), float).reshape(-1, 4) for side in (tracked, expected))
        corners = (np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]) for xywh in boxes)
        yield FrameOverlaps(list(tracked), list(expected), compute_iou(*corners))


def read_labels(table, column, video):
    return {(row.get("video", video), int(row["track"])): row[column] for row in read_csv(table)}


def find_true_people(frames):
    """For each track, the person whom more than half of its boxes show, if there is one."""
    boxes, votes = Counter(), Counter()
    for tracks, people, ious in frames:
        boxes.update(tracks)
        votes.update(
            (track, people[row.argmax()]) for track, row in zip(tracks, ious, strict=True) if _overlaps_person(row)
        )
    return {track: person for (track, person), count in votes.items() if count > boxes[track] / 2}


def _overlaps_person(ious):
    return ious.max(initial=0) >= MIN_IOU


def count_names(task, gallery, run, min_score=-1):
    """A named box is correct if it overlaps that person, and no other with twice the IoU. It counts once a frame."""
    names = read_labels(run / "sightings.csv", "person", list_videos(task)[0])
    scores = read_labels(run / "sightings.csv", "score", list_videos(task)[0])
    names = {track: name for track, name in names.items() if float(scores[track]) >= min_score}
    enrolled, counts = {directory.name for directory in gallery.iterdir()}, Counter()
    for tracks, people, ious in iterate_frames(task, run):
        claims = [(names[track], row) for track, row in zip(tracks, ious, strict=True) if track in names]
        correct = {
            name for name, row in claims if name in people and row[people.index(name)] >= max(MIN_IOU, row.max() / 2)
        }
        counts.update(correct=len(correct), named=len(claims), expected=len(enrolled.intersection(people)))
    return counts


def format_name_metrics(counts):
    """Precision, recall and F1 as text, which is empty where there is nothing to divide by."""
    correct, named, expected = counts["correct"], counts["named"], counts["expected"]
    return [format_ratio(correct, named), format_ratio(correct, expected), format_ratio(2 * correct, named + expected)]


def compute_identity_metrics(task, run):
    """IDF1 (Ristani et al., 2016) over all videos, link precision and recall, and how many identities and people.

    An unassigned track is scored as an identity of its own, but not counted.
    """
    frames, identities = list(iterate_frames(task, run)), read_labels(run / "tracks.csv", "identity", None)
    identity_count = len(set(identities.values()) - {""})
    identities = {track: identity or str(track) for track, identity in identities.items()}
    ids, all_people = sorted(set(identities.values())), sorted({person for frame in frames for person in frame.people})
    rows, columns = ({key: index for index, key in enumerate(keys)} for keys in (ids, all_people))
    overlap_counts = np.zeros((len(ids), len(all_people)))
    for tracks, people, ious in frames:
        for identity, person in {(identities[tracks[t]], people[p]) for t, p in np.argwhere(ious >= MIN_IOU)}:
            overlap_counts[rows[identity], columns[person]] += 1
    correct = overlap_counts[linear_sum_assignment(overlap_counts, maximize=True)].sum()
    true_people = find_true_people(frames)
    predicted, expected = [identities[track] for track in true_people], list(true_people.values())
    idf1 = format_ratio(2 * correct, sum(sum(frame.ious.shape) for frame in frames))
    return [
        idf1,
        format_ratio(count_pairs(predicted, expected), count_pairs(predicted)),
        format_ratio(count_pairs(predicted, expected), count_pairs(expected)),
        identity_count,
        len(all_people),
    ]


def count_pairs(*columns):
    """The number of pairs of rows that are equal in all `columns`."""
    return sum(comb(count, 2) for count in Counter(zip(*columns, strict=True)).values())


def format_ratio(numerator, denominator):
    return f"{numerator / denominator:.3f}" if denominator else ""
