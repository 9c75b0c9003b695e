"""Translating PETA's labels into reidkit's attributes."""

from collections.abc import Iterator

import numpy as np

from reidkit.matching.description.attributes import ATTRIBUTES, BOTTOM_COLORS, COLORS, LIGHT_COLORS

MIN_TRUE_ANSWERS = 10
_PREFIXES = {"top": "upperBody", "bottom": "lowerBody"}
_LABELS = {
    "short sleeves": {"upperBodyShortSleeve", "upperBodyNoSleeve"},
    "suit": {"upperBodySuit"},
    "striped top": {"upperBodyThickStripes", "upperBodyThinStripes"},
    "checked top": {"upperBodyPlaid"},
    "jeans": {"lowerBodyJeans"},
    "shorts": {"lowerBodyShorts", "lowerBodyHotPants"},
    "skirt": {"lowerBodyShortSkirt", "lowerBodyLongSkirt"},
    "backpack": {"carryingBackpack"},
    "bag": {"carryingMessengerBag", "carryingPlasticBags", "carryingSuitcase"},
    "hat": {"accessoryHat"},
}


def compute_targets(labels: set[str]) -> np.ndarray:
    """Return 1, 0 or NaN for each attribute. Only black and the light colors say whether a garment is dark."""
    targets = {attribute: float(bool(names & labels)) for attribute, names in _LABELS.items()}
    for part, prefix in _PREFIXES.items():
        colors = {color for color in COLORS if prefix + color.replace("gray", "grey").title() in labels}
        is_dark, is_light = "black" in colors, bool(colors & {*LIGHT_COLORS})
        targets |= {f"{color} {part}": float(color in colors) for color in COLORS}
        targets[f"dark {part}"] = float(is_dark) if is_dark != is_light else np.nan
    return np.array([targets[attribute] for attribute in ATTRIBUTES], np.float32)


def iterate_queries(targets: np.ndarray) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Yield the attributes and the true answers of each benchmark query that enough people fit.

    The queries are a color, a backpack or a hat alone, and a top's color with a bottom's color or a backpack.
    """
    tops, others = [f"{color} top" for color in COLORS], [*(f"{color} bottom" for color in BOTTOM_COLORS), "backpack"]
    for query in [*zip([*tops, *others, "hat"]), *((top, other) for top in tops for other in others)]:
        is_true = (targets[:, list(map(ATTRIBUTES.index, query))] == 1).all(axis=1)
        if is_true.sum() >= MIN_TRUE_ANSWERS:
            yield query, is_true


def compute_metrics(is_true_by_rank: np.ndarray) -> tuple[float, float]:
    """Return the precision at 10, and the average precision."""
    precisions = is_true_by_rank.cumsum() / np.arange(1, len(is_true_by_rank) + 1)
    return float(precisions[9]), float(precisions[is_true_by_rank].mean())
