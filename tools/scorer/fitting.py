"""Collects each regression's samples from staged sites, and fits the regressions in their order of dependence."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from reidkit.matching import parameters as p
from reidkit.matching.cohort import build_cohort
from reidkit.matching.constraints import build_constraints
from reidkit.matching.groups import Groups
from reidkit.matching.linking import cluster_tracks
from reidkit.matching.merging import Proposals
from reidkit.matching.normalization import normalize_tracks
from reidkit.matching.pooling import pool_evidence
from reidkit.matching.reviews import ReviewConstraints
from reidkit.matching.scorer import CARD_KEY, Coefficients, Scorer, build_camera_features
from reidkit.runtime.calibration import to_log_similarity
from tools.scorer.crops import People
from tools.scorer.regression import Samples, fit_linear, fit_logistic, stack_samples
from tools.scorer.sites import Site, stage_linking_site, stage_naming_site

IMPOSTORS_PER_TARGET = 30
"""The ratio of the classes' weights. The fit is most exact at LLRs near its logarithm, where decisions are made."""
MAX_PAIRS_PER_SITE = 600
TAIL_PROBABILITIES = np.geomspace(3e-4, 1e-2, 3)
TAIL_CONDITIONS = "template_mean", "camera_mean", "few_people", "hidden", "gray"
INITIAL_MERGE_COEFFICIENTS = {"evidence": 1.0, "log_prior": 1.0, "expected_overlaps": 1.0, "competition": -1.0}


class Fitter:
    """`coefficients` are fitted on all data sets, and each of `folds` without the data set that it is named after."""

    def __init__(self, data_sets: dict[str, People], calibration: dict, site_count: int) -> None:
        self.coefficients: Coefficients = {"merge": INITIAL_MERGE_COEFFICIENTS}
        self.folds: dict[str, Coefficients] = {name: {} for name in data_sets if len(data_sets) > 1}
        self.samples: dict[str, list[Samples]] = {}
        self._data_sets, self._site_count, self._rng = data_sets, site_count, np.random.default_rng(0)
        self._calibration = calibration | {CARD_KEY: self.coefficients}
        self._scorer = Scorer(self._calibration)

    def fit_all(self) -> None:
        self.fit_cohort()
        self.fit_pairs()
        self.fit_merges()
        self.fit_names()

    def _stage_sites(self, stage_site: Callable[..., Site]) -> Iterator[tuple[str, Site]]:
        for _ in range(self._site_count // len(self._data_sets)):
            for name, people in self._data_sets.items():
                yield name, stage_site(self._rng, people)

    def _fit(self, regression: str, samples: list[Samples], fit: Callable[[list[Samples]], dict[str, float]]) -> None:
        self.samples[regression], self.coefficients[regression] = samples, fit(samples)
        for name, fold in self.folds.items():
            fold[regression] = fit([part for part in samples if part.set_name != name])

    def fit_cohort(self) -> None:
        means, stds, recurrences, card, scale = [], [], [], self._scorer.card, self._scorer.scale
        for name, site in self._stage_sites(stage_linking_site):
            table = site.tables[0]
            person_ids = site.person_ids[: len(table)]
            if len(set(person_ids)) < 5:
                continue
            rows, columns = np.triu_indices(len(table), 1)
            similarities = to_log_similarity(table.vectors @ table.vectors.T)[rows, columns]
            is_target = person_ids[rows] == person_ids[columns]
            mean, std = similarities[~is_target].mean(), similarities[~is_target].std()
            features = build_camera_features(table.is_gray[0], 1 - table.visible[0])
            means.append(Samples.from_features(name, features, (mean - card.mean) / scale))
            stds.append(Samples.from_features(name, features, np.log(std / card.std)))
            features = {"intercept": 1, "excess": (similarities - mean) / scale}
            recurrences.append(Samples.from_features(name, features, is_target, self._sample_pairs(is_target)))
        self._fit("impostor_mean", means, fit_linear)
        self._fit("impostor_log_std", stds, fit_linear)
        self._fit("recurrence", recurrences, fit_logistic)

    def _sample_pairs(self, is_target: np.ndarray, importance: np.ndarray | float = 1.0) -> np.ndarray:
        """Weights for an importance sample of a site's pairs. A site's total weight grows slower than its pairs."""
        importance = np.where(is_target, 30, importance)
        probabilities = np.minimum(importance * MAX_PAIRS_PER_SITE / importance.sum(), 1)
        return (self._rng.random(is_target.shape) < probabilities) / probabilities / (is_target.size + 20) ** 0.5

    def fit_pairs(self) -> None:
        samples = defaultdict(list)
        for name, site in self._stage_sites(stage_linking_site):
            tracks = normalize_tracks(site.tables, self._scorer)
            groups = Groups(tracks, *build_constraints(site.tables, ReviewConstraints()), self._scorer)
            pairs = np.triu_indices(groups.count, 1)
            cosines = (groups.vectors @ groups.vectors.T)[pairs]
            is_target, shares_camera = (
                np.equal(*labels[np.array(pairs)]) for labels in (site.person_ids, tracks.cameras)
            )
            for regression, mask in ("same_camera", shares_camera), ("cross_camera", ~shares_camera):
                if mask.any():
                    weights = self._sample_pairs(is_target[mask], np.exp(8 * cosines[mask].clip(0, 0.5)))
                    first, second = np.array(pairs)[:, mask][:, weights > 0]
                    rows = groups.build_features(first, second), is_target[mask][weights > 0], weights[weights > 0]
                    samples[regression].append((site.conditions["people"], Samples.from_features(name, *rows)))
        matches = [
            Samples.from_features(part.set_name, {"intercept": 1}, part.features["excess"], part.weights * part.targets)
            for stratified in samples.values()
            for _, part in stratified
        ]
        self._fit("match_excess", matches, fit_linear)
        for regression, stratified in samples.items():
            self._fit(regression, _balance_classes(stratified), partial(fit_logistic, as_llr=True))

    def fit_merges(self, pass_count: int = 2) -> None:
        """On the merges that linking proposes: first with the initial coefficients, and then with fitted ones."""
        samples: list[Samples] = []

        def record_round(name: str, site: Site, labels: np.ndarray, proposals: Proposals) -> None:
            votes = np.zeros((labels.max() + 1, site.person_ids.max() + 1))
            np.add.at(votes, (labels, site.person_ids), 1)
            sources, targets = votes[proposals.sources], votes[proposals.targets]
            link_counts = sources.sum(axis=1) * targets.sum(axis=1)
            correct_fractions, weights = (sources * targets).sum(axis=1) / link_counts, len(labels) ** -0.5
            samples.append(Samples.from_features(name, proposals.features, correct_fractions, weights))

        for _ in range(pass_count):
            for name, site in self._stage_sites(stage_linking_site):
                on_round = partial(record_round, name, site)
                cluster_tracks(site.tables, self._scorer, ReviewConstraints(), p.MIN_LINK_PROBABILITY, on_round)
            self._fit("merge", samples, fit_logistic)

    def fit_names(self) -> None:
        samples, stage_site = [], partial(stage_naming_site, calibration=self._calibration)
        for name, site in [*self._stage_sites(stage_site), *self._stage_sites(stage_site)]:
            assert site.gallery
            tracks, templates = pool_evidence(site.tables[0], site.gallery, ReviewConstraints()), site.gallery.templates
            indices = np.tile(np.arange(len(templates.vectors)), (len(tracks), 1))
            cohort = build_cohort(tracks, tracks.is_gray[0], self._scorer)
            features = cohort.build_name_features(tracks, templates, indices)
            is_target = site.person_ids[:, None] == np.array(site.gallery.names, int)[templates.person_indices]
            weights = self._sample_pairs(is_target, np.exp(8 * features["excess"].clip(0, 0.6)))
            stratum = site.conditions["people"], site.conditions["gallery"]
            samples.append((stratum, Samples.from_features(name, features, is_target, weights)))
        self._fit("name", _balance_classes(samples), partial(fit_logistic, as_llr=True))
        _, _, site_means, _ = stack_samples(self.samples["impostor_mean"])
        for coefficients, excluded in [(self.coefficients, ""), *zip(self.folds.values(), self.folds, strict=True)]:
            parts = [part for part in self.samples["name"] if part.set_name != excluded]
            coefficients["impostor_tail"] = _fit_tail(parts, coefficients["name"], float(site_means.std()))


def _balance_classes(stratified: list[tuple[object, Samples]]) -> list[Samples]:
    """Give every stratum the same weight and the same class ratio, so that no feature learns a prior."""
    totals: dict[object, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for stratum, part in stratified:
        totals[stratum] += np.bincount(part.targets, part.weights, 2)
    class_weights = np.array([IMPOSTORS_PER_TARGET, 1])
    return [
        part._replace(weights=part.weights * (class_weights / totals[stratum])[part.targets.astype(int)])
        for stratum, part in stratified
        if totals[stratum].all()
    ]


def _fit_tail(samples: list[Samples], coefficients: dict[str, float], site_mean_std: float) -> dict[str, float]:
    """The log-odds that an impostor exceeds an LLR, as a linear function of that LLR and of `TAIL_CONDITIONS`.

    The intercept is that of the worst data set, so that the false-match rate holds on each. A camera without a
    cohort has an unknown impostor mean, which is taken to be `site_mean_std` above the average site's.
    """
    names, matrix, is_target, weights = stack_samples(samples)
    set_names = np.concatenate([[part.set_name] * len(part.targets) for part in samples])[~is_target]
    matrix, weights = matrix[~is_target], weights[~is_target]
    llrs = matrix @ [coefficients[name] for name in names]
    thresholds = np.quantile(llrs, 1 - TAIL_PROBABILITIES, weights=weights, method="inverted_cdf")[:, None]
    intercepts = {f"set {name}": set_names == name for name in np.unique(set_names)}
    features = {name: matrix[:, names.index(name)] for name in TAIL_CONDITIONS} | {"llr": thresholds} | intercepts
    # The weights give each threshold the same influence.
    tail = fit_logistic([Samples.from_features("", features, llrs > thresholds, weights / TAIL_PROBABILITIES[:, None])])
    llr_per_excess = np.polyfit(matrix[:, names.index("excess")], llrs, 1)[0]
    tail["few_people"] = round(float(tail["few_people"] - tail["llr"] * llr_per_excess * site_mean_std), 4)
    return {"intercept": max([tail.pop(name) for name in intercepts]), **tail}
