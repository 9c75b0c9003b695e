"""Counting a run's visitors and visits."""

from dataclasses import replace
from pathlib import Path

from reidkit.live.maintenance import open_run
from reidkit.reports.visits.backgrounds import create_missing_backgrounds
from reidkit.reports.visits.counting import require_identities, summarize_visits
from reidkit.reports.visits.options import resolve_options, save_options
from reidkit.reports.visits.outputs import write_visit_outputs
from reidkit.reports.visits.results import VisitSummary
from reidkit.runs.arguments import Texts, to_list
from reidkit.store.database import is_writable
from reidkit.store.directory import VISITS_REPORT


def count_visits(run: str | Path, *, zones: Texts | None = None, gap_s: float | None = None) -> VisitSummary:
    """Group each identity's tracks into visits, and write visits.csv and visits.html unless the run is read-only.

    Each of `zones` is `[CAMERA:]NAME=CORNERS`. A visit ends after an absence longer than `gap_s`, by default 300.
    Both arguments are stored in the run, and None keeps the stored value.
    """
    with open_run(Path(run)) as store:
        require_identities(store)
        options = resolve_options(store, None if zones is None else to_list(zones), gap_s)
        if not is_writable(store.directory):
            return summarize_visits(store, options)
        save_options(store, options)
        create_missing_backgrounds(store)
        with store.output_lock:
            summary = write_visit_outputs(store)
        assert summary
        return replace(summary, report=store.directory / VISITS_REPORT)
