"""Fit a bundled embedder's attribute model on PETA. Run it again whenever that embedder changes.

python -m tools.attributes PETA_DIRECTORY [--model NAME] [--cache FEATURES.npz] [--validate]
"""

import argparse
from pathlib import Path

import numpy as np

from reidkit.matching.description.attributes import COLOR_ATTRIBUTES, Term
from reidkit.matching.description.model import MODEL_PATHS, AttributeModel
from reidkit.runtime.bundled import SMALL_EMBEDDER
from reidkit.runtime.models import open_model
from tools.attributes.fitting import FitOptions, fit_model
from tools.attributes.labels import compute_metrics, compute_targets, iterate_queries
from tools.attributes.peta import extract_features

VALIDATION_SUBSETS = ("3DPeS", "MIT")


def print_validation(model: AttributeModel, vectors: np.ndarray, colors: np.ndarray, targets: np.ndarray) -> None:
    logits_by_stage = {
        "probe": vectors @ model.probe_weights + model.probe_biases,
        "probe and network": model.predict_logits(vectors, colors),
    }
    for stage, logits in logits_by_stage.items():
        metrics: dict[int, list[tuple[float, float]]] = {1: [], 2: []}
        for query, is_true in iterate_queries(targets):
            scores = model.score_terms(logits, np.zeros(len(logits), bool), list(map(Term, query)))
            metrics[len(query)].append(compute_metrics(is_true[np.argsort(-scores)]))
        means = {size: np.mean(rows, axis=0).round(3).tolist() for size, rows in metrics.items()}
        print(f"{stage}: precision at 10 and mAP, by the number of attributes: {means}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peta", type=Path, metavar="PETA_DIRECTORY")
    parser.add_argument("--model", choices=MODEL_PATHS, default=SMALL_EMBEDDER)
    parser.add_argument("--cache", type=Path, help="Read the features from this file, or write them to it.")
    parser.add_argument("--validate", action="store_true", help="Hold out 3DPeS and MIT, score them, and save nothing.")
    arguments = parser.parse_args()
    embedder = open_model(arguments.model, "embedder")
    if arguments.cache and arguments.cache.exists():
        columns = dict(np.load(arguments.cache))
    else:
        columns = extract_features(arguments.peta, embedder)
        if arguments.cache:
            np.savez(arguments.cache, allow_pickle=False, **columns)
    targets = np.array([compute_targets(set(labels.split())) for labels in columns["labels"]])
    targets[columns["is_gray"], : len(COLOR_ATTRIBUTES)] = np.nan
    arrays = columns["vectors"], columns["colors"], targets
    is_held_out = np.isin(columns["subsets"], VALIDATION_SUBSETS) & arguments.validate
    vectors, colors, training_targets = (array[~is_held_out] for array in arrays)
    model = fit_model(vectors, colors, training_targets, embedder.fingerprint, FitOptions())
    if arguments.validate:
        print_validation(model, *(array[is_held_out & columns["is_original"]] for array in arrays))
    else:
        values = {name: value if isinstance(value, str) else np.float16(value) for name, value in vars(model).items()}
        np.savez_compressed(MODEL_PATHS[arguments.model], allow_pickle=False, **values)


if __name__ == "__main__":
    main()
