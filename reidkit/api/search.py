"""Searching the tracks of earlier runs, for a gallery's people or for somebody like an example."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import overload

from reidkit.directories import format_path
from reidkit.errors import UsageError
from reidkit.gallery.loading import open_gallery
from reidkit.live.maintenance import open_run, recover_run
from reidkit.matching.description.parsing import parse_description
from reidkit.matching.matcher import check_false_match_rate
from reidkit.reports.run import Run
from reidkit.runs.arguments import Paths, Texts, Time, parse_point, parse_time_limit, to_list, to_path
from reidkit.runs.description_search import DescriptionRanking, search_by_description
from reidkit.runs.lookup import require_keep_unknown
from reidkit.runs.model_terms import record_models
from reidkit.runs.ranking import Ranking
from reidkit.runs.refresh import refresh_run
from reidkit.runs.search import check_limits, copy_matching_tracks, get_run_model_paths, search_by_example
from reidkit.runtime.deferred import open_deferred_model
from reidkit.runtime.models import Model, attach_inspector, get_model_settings
from reidkit.store.directory import check_claim, choose_default_directory, claim_run
from reidkit.store.rows import TrackFilter

MAX_RESULTS = 1000


@overload
def search(
    runs: Paths,
    gallery: str | Path,
    out: str | Path | None = None,
    *,
    model: Model = None,
    detector: Model = None,
    inspector: Model = None,
    device: str = "auto",
    false_match_rate: float = 0.01,
    camera: Texts = (),
    after: Time = None,
    before: Time = None,
) -> Run: ...


@overload
def search(
    runs: Paths,
    *,
    like: str | Path,
    out: str | Path | None = None,
    point: str | Sequence[float] | None = None,
    top: int = 20,
    model: Model = None,
    detector: Model = None,
    inspector: Model = None,
    device: str = "auto",
    camera: Texts = (),
    after: Time = None,
    before: Time = None,
) -> Ranking: ...


@overload
def search(
    runs: Paths,
    *,
    describe: str,
    out: str | Path | None = None,
    top: int = 20,
    device: str = "auto",
    camera: Texts = (),
    after: Time = None,
    before: Time = None,
) -> DescriptionRanking: ...


def search(
    runs: Paths,
    gallery: str | Path | None = None,
    out: str | Path | None = None,
    *,
    like: str | Path | None = None,
    describe: str | None = None,
    point: str | Sequence[float] | None = None,
    top: int = 20,
    model: Model = None,
    detector: Model = None,
    inspector: Model = None,
    device: str = "auto",
    false_match_rate: float = 0.01,
    camera: Texts = (),
    after: Time = None,
    before: Time = None,
) -> Run | Ranking:
    """Search runs that keep everyone, without decoding their video.

    With a `gallery`, this writes a run directory of the people found. With `like`, which is a photo, `VIDEO@TIME` or
    `VIDEO#TRACK`, it returns the `top` tracks, best first; `point` selects one of several people, in pixels. With
    `describe`, such as "red jacket, no backpack", it returns the best track of each of the `top` people. `camera`,
    `after` and `before` filter every kind of search. The `device` auto starts a GPU only for many crops.
    """
    check_false_match_rate(false_match_rate)
    run_directories = list({Path(run).resolve(): Path(run) for run in to_list(runs)}.values())
    if not run_directories or [gallery, like, describe].count(None) != 2:
        raise UsageError("give at least one run, and either --gallery or --like or --describe")
    if describe is not None and any(option is not None for option in (point, model, detector, inspector)):
        raise UsageError("--describe uses the bundled models, and takes no --point, --model, --detector or --inspector")
    description = None if describe is None else parse_description(describe)
    if not 1 <= top <= MAX_RESULTS:
        raise UsageError(f"top must be between 1 and {MAX_RESULTS}, got {top}")
    limits = TrackFilter(tuple(to_list(camera)), parse_time_limit(after), parse_time_limit(before))
    with ExitStack() as stack:
        stores = [stack.enter_context(open_run(directory)) for directory in run_directories]
        for store in stores:
            require_keep_unknown(store)
        check_limits(stores, limits)
        if description:
            return search_by_description(stores, description, limits, top, device, to_path(out))
        paths = get_run_model_paths(stores[0].get_settings(), detector, model, inspector)
        embedder = attach_inspector(open_deferred_model(paths.embedder, "embedder", device), paths.inspector)
        open_detector = partial(open_deferred_model, paths.detector, "detector", device)
        if gallery is None:
            query = str(like), parse_point(point)
            return search_by_example(stores, *query, embedder, open_detector, limits, top, to_path(out))
        gallery = Path(gallery)
        origin = "\n".join(format_path(path.resolve()) for path in (gallery, *run_directories))
        directory = to_path(out) or choose_default_directory(f"search-{gallery.resolve().name}", origin)
        check_claim(directory, "search", gallery)
        people = open_gallery(gallery, embedder, photo_detector := open_detector())
        target = stack.enter_context(claim_run(directory, "search", origin))
        recover_run(target)
        with target.transaction():
            inherited_terms = [entry for store in stores for entry in store.get_settings().model_terms]
            record_models(target, get_model_settings(paths, embedder, photo_detector), inherited_terms)
            target.put_settings(origin=origin, false_match_rate=false_match_rate, gallery=str(gallery.absolute()))
        copy_matching_tracks(stores, target, embedder, people, false_match_rate, limits)
        return refresh_run(target, embedder, people)
