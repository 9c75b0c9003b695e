"""Whether a fine-tuned embedder is better than its initial weights, on people that it has not trained on."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import stdtrit

from reidkit.datasets.samples import Sample
from reidkit.training.task import Comparison
from reidkit.training.validation_pairs import (
    PersonPairs,
    compute_separations,
    list_label_free_pairs,
    list_labeled_pairs,
)

MIN_PEOPLE_COUNT = 5
CONFIDENCE = 0.95

EmbedRows = Callable[[np.ndarray], np.ndarray]
"""Indices into the validation samples, followed by the training samples -> unit vectors."""


def compare_embedders(
    embed_initial: EmbedRows,
    embed_trained: EmbedRows,
    validation_samples: Sequence[Sample],
    training_samples: Sequence[Sample],
) -> Comparison:
    """The labelled pairs must improve significantly, by a paired t-test, and the label-free pairs must not get worse.

    Labels alone do not suffice: a harvest's labels are the initial embedder's own grouping, including its errors.
    """
    labeled_pairs = list_labeled_pairs(validation_samples)
    if len(labeled_pairs) < MIN_PEOPLE_COUNT:
        reason = f"a comparison needs {MIN_PEOPLE_COUNT} held-out people with two views, got {len(labeled_pairs)}"
        return Comparison(False, reason)
    samples = [*validation_samples, *training_samples]
    label_free_pairs = list_label_free_pairs(samples, len(validation_samples))

    def measure_gain(person_pairs: list[PersonPairs], name: str) -> tuple[float, float, str]:
        """Return the mean gain in separation, its standard error, and a description."""
        rows = np.unique(np.concatenate([indices for pairs in person_pairs for indices in pairs]))
        person_pairs = [PersonPairs(*(np.searchsorted(rows, indices) for indices in pairs)) for pairs in person_pairs]
        initial, trained = (compute_separations(embed(rows), person_pairs) for embed in (embed_initial, embed_trained))
        gains = trained - initial
        change = f"went from {initial.mean():.2f} to {trained.mean():.2f} for {len(gains)} held-out people"
        standard_error = gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) > 1 else 0
        return gains.mean(), standard_error, f"the separation of {name} {change}"

    if label_free_pairs:
        gain, standard_error, description = measure_gain(label_free_pairs, "tracks that were on screen together")
        if gain < -standard_error:
            return Comparison(False, description)
    gain, standard_error, description = measure_gain(labeled_pairs, "labelled pairs")
    if gain > standard_error * stdtrit(len(labeled_pairs) - 1, CONFIDENCE):
        return Comparison(True, description)
    return Comparison(False, f"{description}, which is no significant gain")
