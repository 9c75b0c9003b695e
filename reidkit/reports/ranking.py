"""The page that shows the results of a search by example or by description."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reidkit.directories import format_path
from reidkit.errors import UsageError
from reidkit.reports.pages import create_environment, to_data_url
from reidkit.reports.registered import write_registered
from reidkit.reports.report import get_play_link
from reidkit.store.directory import RANKING_FILE, make_private
from reidkit.store.rows import Sighting
from reidkit.store.store import Store

log = logging.getLogger(__name__)

Result = tuple[Store, Sighting, float]
"""A track's store, the track and its score."""


def write_ranking(
    results: Sequence[Result],
    likely_count: int,
    title: str,
    example_jpegs: list[bytes],
    stores: Sequence[Store],
    output_directory: Path | None,
    notes: Sequence[str] = (),
) -> Path | None:
    """Write the page to `output_directory`, or else to the first of `stores`, and register it in all of them."""
    if output_directory and output_directory.is_file():
        raise UsageError(f"{output_directory}: --out is a directory, and this is a file")
    if output_directory and not output_directory.exists():
        make_private(output_directory)
    path = (output_directory or stores[0].directory) / RANKING_FILE
    sightings = {store: [sighting for owner, sighting, _ in results if owner is store] for store in stores}
    try:
        with write_registered(path, "ranking", sightings) as partial_path:
            page = _render_page(results, likely_count, title, example_jpegs, notes)
            partial_path.write_text(page, "utf-8", "replace")
    except OSError as error:
        if output_directory:
            raise
        log.warning("no page is written in %s (%s); --out gives another directory", path.parent, error.strerror)
        return None
    return path


def _render_page(
    results: Sequence[Result], likely_count: int, title: str, example_jpegs: list[bytes], notes: Sequence[str]
) -> str:
    has_several_runs = len({store for store, _, _ in results}) > 1
    sources, crop_urls, rows = {}, {}, []
    for index, (store, sighting, score) in enumerate(results):
        name = f"{format_path(store.directory)}: {sighting.video}" if has_several_runs else sighting.video
        if source := store.sources.find_by_name(sighting.video):
            sources[name] = source
            crop_urls[index] = [to_data_url(crop.jpeg) for crop in store.tracks.get_crops(sighting.id)]
            rows.append({"sighting": replace(sighting, video=name, id=index), "score": score})
    template = create_environment().get_template("ranking.html")
    return template.render(
        query=title,
        notes=notes,
        examples=list(map(to_data_url, example_jpegs)),
        results=rows,
        likely=likely_count,
        sources=sources,
        crops=lambda sighting: crop_urls[sighting.id],
        play=lambda sighting: get_play_link(None, sources, sighting),
        src="src",
    )
