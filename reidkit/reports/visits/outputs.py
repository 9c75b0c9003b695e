"""visits.csv and visits.html."""

from typing import Any

from reidkit.files import write_atomically
from reidkit.reports.pages import create_environment
from reidkit.reports.tables import Table, escape_cell, to_csv
from reidkit.reports.timeline import Timeline
from reidkit.reports.visits import charts
from reidkit.reports.visits.backgrounds import remove_unused_backgrounds
from reidkit.reports.visits.counting import describe_certainty, has_identities, summarize_visits
from reidkit.reports.visits.options import VisitOptions
from reidkit.reports.visits.results import MIN_CONFIDENCE, VisitSummary
from reidkit.store.directory import VISITS_CSV, VISITS_REPORT
from reidkit.store.store import Store

MAX_LISTED_VISITS, MAX_LISTED_HOURS = 200, 7 * 24
_COLUMNS = ["identity", "visit", "person", "start_s", "end_s", "duration_s", "start_time", "end_time"]
_COLUMNS += ["seconds_in_view", "cameras", "truncated", "confidence", "route"]


def write_visit_outputs(store: Store) -> VisitSummary | None:
    """Write both files if the run has visit options, and otherwise delete them. Hold `store.output_lock`."""
    with store.transaction(write=False):
        remove_unused_backgrounds(store)
        settings = store.get_settings()
        if not (settings.counts_visits and has_identities(store)):
            for name in (VISITS_CSV, VISITS_REPORT):
                (store.directory / name).unlink(missing_ok=True)
            return None
        summary = summarize_visits(store, VisitOptions.from_settings(settings))
        page = create_environment().get_template("visits.html").render(build_page_context(store, summary))
    contents = {VISITS_CSV: to_csv(build_visits_table(summary)), VISITS_REPORT: page.encode(errors="replace")}
    for name, content in contents.items():
        with write_atomically(store.directory / name) as partial_path:
            partial_path.write_bytes(content)
    return summary


def build_visits_table(summary: VisitSummary) -> Table:
    zone_names = summary.options.zone_names
    yield [*_COLUMNS, *(escape_cell(f"seconds_in_zone:{name}") for name in zone_names)]
    for visit in summary.visits:
        yield [
            visit.identity,
            visit.number,
            escape_cell(visit.person),
            *(f"{seconds:.3f}" for seconds in (visit.start_s, visit.end_s, visit.duration_s)),
            *(time.isoformat(" ", "milliseconds") if time else "" for time in (visit.start_time, visit.end_time)),
            f"{visit.seconds_in_view:.1f}",
            escape_cell(" | ".join(visit.cameras)),
            str(visit.is_truncated).lower(),
            "" if visit.confidence is None else f"{visit.confidence:.3f}",
            escape_cell(" | ".join(visit.route)),
            *(f"{visit.zones[name]:.1f}" for name in zone_names),
        ]


def build_page_context(store: Store, summary: VisitSummary) -> dict[str, Any]:
    """Return the variables of visit_sections.html, which the report and the app both include."""
    return {
        "summary": summary,
        "certainty": describe_certainty(summary),
        "occupancy": charts.build_occupancy_chart(summary.visits, Timeline(store.sources.list_all())),
        "stays": charts.build_stay_histogram(summary.visits),
        "camera_maps": charts.build_camera_maps(store, summary),
        "listed_visits": summary.visits[-MAX_LISTED_VISITS:],
        "listed_hours": summary.hours[-MAX_LISTED_HOURS:],
        "min_confidence": MIN_CONFIDENCE,
    }
