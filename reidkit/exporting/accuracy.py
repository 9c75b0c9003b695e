"""Measuring the accuracy entries of a model card."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from reidkit.datasets.boxes import is_box_dataset
from reidkit.errors import ReidkitError
from reidkit.evaluation.scoring import (
    MIN_FALSE_MATCH_COUNT,
    get_box_dataset_name,
    open_unseen_splits,
    score_detector_on_boxes,
    score_embedder_on_splits,
)
from reidkit.evaluation.verification import PairScores
from reidkit.runtime.card import ModelCard, make_accuracy_entry
from reidkit.runtime.runner import Runner

log = logging.getLogger(__name__)

FALSE_MATCH_RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


def add_accuracy(runner: Runner, data: Path) -> ModelCard:
    """The runner's card with an entry for `data`, unless that has no labels or the model was trained on its tests."""
    card = runner.card
    if card.kind == "detector":
        if not is_box_dataset(data):
            return card
        if (name := get_box_dataset_name(data)) in card.data:
            log.info("No accuracy is recorded: the model was trained on %s", name)
            return card
    try:
        entry = _measure_embedder(runner, data) if card.kind == "embedder" else _measure_detector(runner, data)
    except ReidkitError as error:
        log.info("No accuracy is recorded: %s", error)
        return card
    return replace(card, accuracy=card.accuracy | {entry["data"]: entry})


def list_thresholds(pair_scores: PairScores) -> list[dict[str, float]]:
    """The cosine and the true-match rate at each of FALSE_MATCH_RATES for which there are enough impostor pairs."""
    thresholds = []
    for rate in FALSE_MATCH_RATES:
        if pair_scores.impostor_counts.sum() * rate >= MIN_FALSE_MATCH_COUNT:
            true_match_rate, cosine = pair_scores.compute_operating_point(rate)
            thresholds.append(
                {"false_match_rate": rate, "cosine": round(cosine, 4), "true_match_rate": round(true_match_rate, 2)}
            )
    return thresholds


def _measure_embedder(runner: Runner, data: Path) -> dict[str, Any]:
    pair_scores = PairScores()
    result = score_embedder_on_splits(runner, open_unseen_splits(data, runner.card), pair_scores=pair_scores)
    metrics = {name: result[name] for name in ("rank1", "mAP")}
    entry = make_accuracy_entry(metrics, result["data"], result["people"], runner.card.precision)
    return entry | {"thresholds": list_thresholds(pair_scores)}


def _measure_detector(runner: Runner, data: Path) -> dict[str, Any]:
    result = score_detector_on_boxes(runner, data)
    return make_accuracy_entry({"AP50": result["AP50"]}, result["data"], result["people"], runner.card.precision)
