"""Scoring an open model on a labelled data set."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reidkit.datasets.boxes import open_boxes
from reidkit.datasets.layouts import open_dataset
from reidkit.datasets.names import DatasetName, select_unseen_split
from reidkit.datasets.samples import Dataset
from reidkit.errors import UsageError
from reidkit.evaluation import plots, protocols
from reidkit.evaluation.detection import score_detector
from reidkit.evaluation.fusion import LomoFusion
from reidkit.evaluation.ranking import RankingMetrics, compute_ranking_metrics, iterate_matches, iterate_similarities
from reidkit.evaluation.verification import PairScores
from reidkit.media.photo import read_photo
from reidkit.progress import Progress
from reidkit.runtime.card import ModelCard
from reidkit.runtime.runner import Runner

log = logging.getLogger(__name__)

MIN_RELIABLE_PEOPLE_COUNT = 30
MIN_FALSE_MATCH_COUNT = 10
"""A false-match rate is measured reliably only if at least this many impostor pairs exceed its threshold."""


def open_unseen_splits(data: Path | str, card: ModelCard, requested_split: int | None = None) -> dict[int, Dataset]:
    """The splits to score, by index: `requested_split`, else the one that the model was trained for, else all."""
    first_dataset = open_dataset(data, requested_split or 0)
    name = DatasetName.parse(first_dataset.name)
    if not first_dataset.query or not first_dataset.gallery:
        hint = "; to test on all people with two images, add :test to the path" if name.protocol == "train" else ""
        raise UsageError(f"{data}: no people are set aside as query and gallery{hint}")
    if requested_split and name.split is None:
        raise UsageError(f"{first_dataset.name} has one fixed split, so there is no split {requested_split}")
    unseen_split = select_unseen_split(first_dataset.name, card.data, requested_split)
    if unseen_split is not None and requested_split is None and first_dataset.splits > 1:
        log.info("scoring split %d alone: the model was trained on test people of the other splits", unseen_split)
    indices = range(first_dataset.splits) if unseen_split is None else [unseen_split]
    return {index: first_dataset if index == (requested_split or 0) else open_dataset(data, index) for index in indices}


def score_embedder_on_splits(
    runner: Runner,
    splits: dict[int, Dataset],
    *,
    multi_query: bool = False,
    rerank: bool = False,
    lomo: bool = False,
    pair_scores: PairScores | None = None,
    output_directory: Path | None = None,
) -> dict[str, Any]:
    """CMC and mAP, averaged over `splits`. The cosines of all pairs are added to `pair_scores`."""
    log.info("Embedding on %s", runner.device)
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
    query_images = {index: protocols.list_query_images(dataset, multi_query) for index, dataset in splits.items()}
    paths = [path for groups in query_images.values() for group in groups for path in group]
    paths += [sample.path for dataset in splits.values() for sample in dataset.gallery]
    fusion = LomoFusion(paths) if lomo else None
    embeddings = protocols.embed_paths(runner, paths)

    trials: dict[int, list[RankingMetrics]] = {index: [] for index in splits}
    for index, dataset in splits.items():
        query, vectors = dataset.query, fusion.join(embeddings, dataset.train) if fusion else embeddings
        for gallery in protocols.iterate_galleries(dataset):
            matrix = protocols.stack_vectors(vectors, query_images[index], gallery)
            rows = protocols.iterate_scores(matrix, len(query), rerank)
            if output_directory and not any(trials.values()):
                rows = plots.tee_ranked_sheet(output_directory / "ranked.png", rows, query, gallery)
            trials[index].append(compute_ranking_metrics(rows, query, gallery))
            if pair_scores is not None:
                pair_scores.add(iterate_similarities(matrix[: len(query)], matrix[len(query) :]), query, gallery)

    name = dataset.name if len(splits) == 1 else str(DatasetName.parse(dataset.name)._replace(split=None))
    mean = RankingMetrics.average_trials([trial for repeats in trials.values() for trial in repeats])
    if (skipped_count := len(query) - trials[index][-1].queries) > 0:
        log.info("%d of %d queries have no true match from another camera, and are left out", skipped_count, len(query))
    result = {"model": runner.card.name, "data": name, **mean.get_metrics(), "queries": mean.queries}
    result |= {"gallery": len(gallery), "people": _count_query_people(dataset), "splits": len(splits)}
    result |= {"single_shot": dataset.single_shot, "multi_query": multi_query, "rerank": rerank, "lomo": lomo}
    result["cmc"] = mean.cmc.tolist()
    if len(splits) > 1:
        rank1_values = [RankingMetrics.average_trials(repeats).cmc[0] for repeats in trials.values()]
        result["rank1_spread"] = float(np.std(rank1_values, ddof=1))
    if output_directory:
        plots.plot_cmc(output_directory / "cmc.svg", mean.cmc.tolist(), f"{runner.card.name} on {name}")
    return result


def _count_query_people(dataset: Dataset) -> int:
    """The people with a scorable query. One person's queries are correlated, so this is the effective sample size."""
    matches = zip(dataset.query, iterate_matches(dataset.query, dataset.gallery), strict=True)
    people_count = len({sample.person for sample, (true_indices, _) in matches if len(true_indices)})
    if people_count < MIN_RELIABLE_PEOPLE_COUNT:
        log.warning(
            "a test of %d people is too small to decide between models: its sampling error is up to %d points",
            people_count,
            round(100 / people_count**0.5),
        )
    return people_count


def get_box_dataset_name(data: Path) -> str:
    """`data` is a directory, or the `data.yaml` in it."""
    return (data.resolve().parent if data.is_file() else data.resolve()).name


def score_detector_on_boxes(runner: Runner, data: Path) -> dict[str, Any]:
    """AP50 on the photos with YOLO labels in `data`."""
    samples = open_boxes(data, "val")
    if not (box_count := sum(len(sample.boxes) for sample in samples)):
        raise UsageError(f"{data}: no label is of class 0, a person")

    def iterate_scenes(progress: Progress) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for sample in samples:
            image = read_photo(sample.path)
            yield image, sample.boxes * np.tile(image.shape[1::-1], 2)
            progress.advance()

    log.info("Detecting on %s", runner.device)
    with Progress("detecting", len(samples), "photos") as progress:
        ap50 = score_detector(runner, iterate_scenes(progress))
    name = get_box_dataset_name(data)
    if name in runner.card.data:
        log.warning("the model was trained on a set called %s; a score on those photos is too high", name)
    return {"model": runner.card.name, "data": name, "AP50": ap50, "photos": len(samples), "people": box_count}
