"""The false-match rate and the link precision on staged sites."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from math import comb

import numpy as np

from reidkit.matching.linking import link_tracks
from reidkit.matching.matcher import match_tracks
from reidkit.matching.reviews import ReviewConstraints
from tools.scorer.crops import People
from tools.scorer.sites import Site, stage_linking_site, stage_naming_site

RATES = 0.001, 0.01, 0.05
NAME_HEADER = ["Sites", "Strangers", *(f"Asked {rate:.1%}" for rate in RATES), "Named at 1%", "Misnamed"]
LINK_HEADER = ["Sites", "Link precision", "Link recall"]

DataSets = dict[str, tuple[People, dict]]
"""Name -> the people, and the calibration to use for them."""


def count_pairs(labels: Iterable[Hashable]) -> int:
    return sum(comb(count, 2) for count in Counter(labels).values())


def _sum_by_condition(
    data_sets: DataSets, site_count: int, run_trial: Callable[[np.random.Generator, People, dict], tuple[Site, dict]]
) -> dict[str, Counter]:
    rng, totals = np.random.default_rng(1), defaultdict(Counter)
    for name, (people, calibration) in data_sets.items():
        for _ in range(site_count // len(data_sets)):
            site, counts = run_trial(rng, people, calibration)
            for condition in ("all", ""), ("data", name), *site.conditions.items():
                totals[condition].update(counts)
    return {f"{key} {value}": totals[key, value] for key, value in sorted(totals)}


def validate_names(data_sets: DataSets, site_count: int) -> list[list[str]]:
    def run_trial(rng: np.random.Generator, people: People, calibration: dict) -> tuple[Site, dict]:
        site = stage_naming_site(rng, people, calibration)
        assert site.gallery
        is_stranger = ~np.isin(site.person_ids, np.array(site.gallery.names, int))
        counts: Counter = Counter(strangers=is_stranger.sum(), enrolled=(~is_stranger).sum())
        # A track that is named at a high rate is named at any lower rate that its probability passes.
        for row, match in match_tracks(site.gallery, site.tables[0], RATES[-1]).items():
            outcome = "false" if is_stranger[row] else match.person == str(site.person_ids[row])
            counts.update(
                (outcome, rate) for rate in RATES if match.status == "named" and match.false_match_probability <= rate
            )
        return site, counts

    return [
        [
            condition,
            f"{counts['strangers']:,}",
            *(f"{counts['false', rate] / max(counts['strangers'], 1):.2%}" for rate in RATES),
            *(f"{counts[is_correct, 0.01] / max(counts['enrolled'], 1):.1%}" for is_correct in (True, False)),
        ]
        for condition, counts in _sum_by_condition(data_sets, site_count, run_trial).items()
    ]


def validate_links(data_sets: DataSets, site_count: int) -> list[list[str]]:
    def run_trial(rng: np.random.Generator, people: People, calibration: dict) -> tuple[Site, dict]:
        site = stage_linking_site(rng, people)
        labels, person_ids = (
            link_tracks(site.tables, calibration, ReviewConstraints()).tolist(),
            site.person_ids.tolist(),
        )
        pairs = {"correct": zip(labels, person_ids, strict=True), "linked": labels, "expected": person_ids}
        # As in the fit, a site's weight grows slower than its size.
        return site, {name: count_pairs(keys) / len(labels) ** 0.5 for name, keys in pairs.items()}

    return [
        [condition, *(f"{counts['correct'] / (counts[name] or 1):.1%}" for name in ("linked", "expected"))]
        for condition, counts in _sum_by_condition(data_sets, site_count, run_trial).items()
    ]
