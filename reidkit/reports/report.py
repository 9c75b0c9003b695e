"""report.html: a page for reviewing a run, which needs no network."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from reidkit.files import write_atomically
from reidkit.reports.journeys import Journey
from reidkit.reports.pages import create_environment, to_data_url
from reidkit.reports.run import Run
from reidkit.reports.timeline import Timeline
from reidkit.store.directory import ANNOTATED_DIRECTORY, IMAGES_DIRECTORY, REPORT_FILE
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store

MAX_INLINE_SIGHTINGS = 500
"""Up to this many, images are embedded in the page. Above it, they are separate files that load lazily."""
MAX_UNSURE = MAX_IDENTITIES = 200
IDENTITY_CROPS = 5


class _ImageWriter:
    def __init__(self, directory: Path, is_inline: bool) -> None:
        self._directory, self.is_inline = directory, is_inline
        self._existing_sizes = {path.name: path.stat().st_size for path in directory.glob("*.jpg")}
        self._used_names: set[str] = set()

    def get_url(self, jpeg: bytes) -> str:
        if self.is_inline:
            return to_data_url(jpeg)
        name = hashlib.sha256(jpeg).hexdigest()[:20] + ".jpg"
        if not self._used_names:
            self._directory.mkdir(exist_ok=True)
        is_complete = self._existing_sizes.get(name) == len(jpeg)  # a full disk may have truncated the file
        if name not in self._used_names and not is_complete:
            (self._directory / name).write_bytes(jpeg)
        self._used_names.add(name)
        return f"{IMAGES_DIRECTORY}/{name}"

    def remove_unused(self) -> None:
        for name in self._existing_sizes.keys() - self._used_names:
            (self._directory / name).unlink(missing_ok=True)


def write_report(store: Store, run: Run) -> None:
    timeline, reviews = Timeline(run.sources.values()), store.reviews.list_all()
    settings, unsure = store.get_settings(), run.unsure[:MAX_UNSURE]
    journeys = sorted(run.identities, key=lambda journey: -journey.seconds)[:MAX_IDENTITIES]
    images = _ImageWriter(
        store.directory / IMAGES_DIRECTORY, len(run.sightings + unsure) + len(journeys) <= MAX_INLINE_SIGHTINGS
    )

    def get_crop_urls(sighting: Sighting) -> list[str]:
        best = store.tracks.get_crops(sighting.id, 4 if images.is_inline else 2)
        return [images.get_url(crop.jpeg) for crop in sorted(best, key=lambda crop: crop.time)]

    def get_portrait_urls(journey: Journey) -> list[str]:
        best = journey.select_best(IDENTITY_CROPS)
        crops_by_track = [store.tracks.get_crops(sighting.id, -(-IDENTITY_CROPS // len(best))) for sighting in best]
        ranked = sorted(
            (rank, index, crop.jpeg) for index, crops in enumerate(crops_by_track) for rank, crop in enumerate(crops)
        )
        return [images.get_url(jpeg) for *_, jpeg in ranked[:IDENTITY_CROPS]]

    named = defaultdict(list)
    for sighting in sorted(run.sightings, key=timeline.get_span):
        named[sighting.person].append(sighting)
    displayed = run.sightings + unsure + [sighting for journey in journeys for sighting in journey.sightings]
    people = {name for sighting in run.sightings + unsure for name in (sighting.person, sighting.runner_up) if name}
    page = (
        create_environment()
        .get_template("report.html")
        .generate(
            run=run,
            settings=settings,
            sources=run.sources,
            named=dict(sorted(named.items())),
            unsure=unsure,
            journeys=sorted(journeys, key=lambda journey: journey.identity or 0),
            reviews=reviews,
            reviewed=store.sightings.get_by_ids(review.track_id for review in reviews),
            photos={name: [images.get_url(jpeg) for jpeg in store.names.get_photos(name)] for name in people},
            axis=timeline.create_axis(displayed, whole=settings.kind != "live"),  # what came before has expired
            crops=get_crop_urls,
            get_portrait_urls=get_portrait_urls,
            play=lambda sighting: get_play_link(store.directory, run.sources, sighting),
            src="src" if images.is_inline else "data-src",
        )
    )
    with (
        write_atomically(store.directory / REPORT_FILE) as partial,
        partial.open("w", encoding="utf-8", errors="replace") as file,
    ):
        file.writelines(page)
    images.remove_unused()


def get_play_link(directory: Path | None, sources: Mapping[str, Source], sighting: Sighting) -> str | None:
    """Prefer the annotated copy in `directory`, which every browser can play."""
    source = sources[sighting.video]
    if directory and source.annotated_name:
        return f"{quote(f'{ANNOTATED_DIRECTORY}/{source.annotated_name}')}#t={sighting.start_s:.2f}"
    return f"{source.path.as_uri()}#t={sighting.start_s:.2f}" if source.path and source.has_footage else None
