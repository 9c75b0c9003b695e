"""The attribute model: a linear probe on a track's vector, and a small network that also reads its crops' colors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from reidkit.files import ASSETS
from reidkit.matching.description.attributes import ATTRIBUTES, Term
from reidkit.runtime.bundled import LARGE_EMBEDDER, SMALL_EMBEDDER

MODEL_PATHS = {SMALL_EMBEDDER: ASSETS / "attributes.npz", LARGE_EMBEDDER: ASSETS / "attributes-large.npz"}
"""By the name of the bundled embedder whose vectors the model reads."""


@dataclass(frozen=True, eq=False)
class AttributeModel:
    """Outputs are logits, in the order of `ATTRIBUTES`."""

    embedder_fingerprint: str
    """The embedder whose vectors it was fitted on."""
    prior_logits: np.ndarray
    probe_weights: np.ndarray
    probe_biases: np.ndarray
    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    output_weights: np.ndarray
    output_biases: np.ndarray

    def predict_logits(self, vectors: np.ndarray, color_features: np.ndarray) -> np.ndarray:
        """The mean of the probe's and the network's logits, which is more accurate than either."""
        hidden = np.maximum(np.hstack([vectors, color_features]) @ self.hidden_weights + self.hidden_biases, 0)
        network_logits = hidden @ self.output_weights + self.output_biases
        return (network_logits + vectors @ self.probe_weights + self.probe_biases) / 2

    def score_terms(self, logits: np.ndarray, is_gray: np.ndarray, terms: Sequence[Term]) -> np.ndarray:
        """Return each row's log-probability of fitting all `terms`. What a gray row cannot show counts at its prior."""
        total = np.zeros(len(logits))
        for term in terms:
            gray_term = term.to_grayscale()
            gray_logits = _select_logits(logits, gray_term) if gray_term else _select_logits(self.prior_logits, term)
            total += compute_log_sigmoid(np.where(is_gray, gray_logits, _select_logits(logits, term)))
        return total

    def get_probe(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        """Return a column of weights and a bias for each term, which give the logit that it holds."""
        return (
            np.stack([_select_logits(self.probe_weights, term) for term in terms], axis=1),
            np.array([_select_logits(self.probe_biases, term) for term in terms]),
        )


def compute_log_sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))


def _select_logits(logits: np.ndarray, term: Term) -> np.ndarray:
    return logits[..., ATTRIBUTES.index(term.attribute)] * (1 if term.is_present else -1)


@cache
def load_attribute_model(embedder_name: str = SMALL_EMBEDDER) -> AttributeModel:
    with np.load(MODEL_PATHS[embedder_name]) as file:
        arrays = {name: file[name].astype(np.float32) for name in file if name != "embedder_fingerprint"}
        return AttributeModel(str(file["embedder_fingerprint"]), **arrays)
