"""`evaluate`: the accuracy of a model on labelled images, or of the pipeline on labelled video."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reidkit.datasets.boxes import is_box_dataset
from reidkit.datasets.sequences import MotSequence, find_sequences
from reidkit.errors import ReidkitError, UsageError
from reidkit.evaluation.scoring import (
    MIN_FALSE_MATCH_COUNT,
    open_unseen_splits,
    score_detector_on_boxes,
    score_embedder_on_splits,
)
from reidkit.evaluation.verification import PairScores
from reidkit.reports.mot import write_mot
from reidkit.runtime.models import Model, open_model
from reidkit.store.store import Store

log = logging.getLogger(__name__)


def evaluate(
    model: Path | str | None = None,
    *,
    data: Path | str,
    split: int | None = None,
    multi_query: bool = False,
    rerank: bool = False,
    lomo: bool = False,
    false_match_rate: float | None = None,
    out: Path | str | None = None,
    device: str = "auto",
    detector: Path | str | None = None,
    inspector: Path | str | None = None,
) -> dict[str, Any]:
    """Score an embedder on a data set of people, or a detector on photos with YOLO labels. Metrics are in percent.

    An embedder gets `rank1`, `rank5`, `rank10`, `rank20`, `mAP` and `cmc`, averaged over the protocol's splits, and a
    detector gets `AP50`. If `model` is None, the bundled model that fits `data` is scored. `out` is a directory for
    the CMC plot and the sheet of ranked results.

    On a MOTChallenge sequence, or a directory of them, the whole pipeline gets `HOTA`, `IDF1` and `MOTA`.
    """
    model_path = None if model is None else Path(model)
    has_embedder_options = multi_query or rerank or lomo or (split, false_match_rate, out) != (None, None, None)
    sequences, has_boxes = find_sequences(Path(data)), is_box_dataset(data)
    if (sequences or has_boxes) and has_embedder_options:
        raise UsageError(f"{data} holds boxes; the options given apply only to an embedder on a set of people")
    if sequences:
        return _score_pipeline(sequences, model_path, detector, inspector, device) | {"data": Path(data).resolve().name}
    if inspector is not None:
        raise UsageError(f"{data} is not a MOTChallenge sequence, so no inspector is used")
    if has_boxes:
        return score_detector_on_boxes(open_model(model_path or detector, "detector", device), Path(data))
    if detector is not None:
        raise UsageError(f"{data} holds crops of people, so no detector is used")
    if false_match_rate is not None and not 0 < false_match_rate < 1:
        raise UsageError(f"false_match_rate must be between 0 and 1, such as 0.001, got {false_match_rate}")

    runner, pair_scores = open_model(model_path, "embedder", device), PairScores()
    result = score_embedder_on_splits(
        runner,
        open_unseen_splits(data, runner.card, split),
        multi_query=multi_query,
        rerank=rerank,
        lomo=lomo,
        pair_scores=pair_scores if false_match_rate else None,
        output_directory=None if out is None else Path(out),
    )
    if false_match_rate:
        if (pair_count := pair_scores.impostor_counts.sum()) * false_match_rate < MIN_FALSE_MATCH_COUNT:
            log.warning("%d false pairs are too few to measure a rate of %g reliably", pair_count, false_match_rate)
        true_match_rate, threshold = pair_scores.compute_operating_point(false_match_rate)
        result |= {"false_match_rate": false_match_rate, "true_match_rate": true_match_rate, "threshold": threshold}
    return result


def _score_pipeline(
    sequences: list[MotSequence], model: Model, detector: Model, inspector: Model, device: str
) -> dict[str, Any]:
    """A person's id in the MOT results is the identity that `index` assigns."""
    from reidkit.api.match import index
    from reidkit.evaluation.tracking import score_sequences

    with TemporaryDirectory() as directory:
        result_paths = {}
        for sequence_index, sequence in enumerate(sequences):
            run_directory = Path(directory, str(sequence_index))
            run = index(
                sequence.frames_directory,
                run_directory,
                model=model,
                detector=detector,
                inspector=inspector,
                device=device,
            )
            if run.failures:
                raise ReidkitError(f"{sequence.frames_directory}: {next(iter(run.failures.values()))}")
            identities = {
                sighting.track: sighting.identity or 0 for journey in run.identities for sighting in journey.sightings
            }
            with Store(run_directory) as store:
                trajectories = (
                    (identities[track_id], trajectory)
                    for source_id in run.sources.values()
                    for track_id, trajectory in store.tracks.iterate_paths(source_id)
                )
                result_paths[sequence] = run_directory.with_suffix(".txt")
                write_mot(result_paths[sequence], trajectories)
                model_name = store.get_settings().model_name
        counts = {"sequences": len(sequences), "frames": sum(sequence.frame_count for sequence in sequences)}
        return {"model": model_name, **score_sequences(result_paths), **counts}
