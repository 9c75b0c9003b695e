"""Rendering a page's template, and the filter as a page's form submits it."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from reidkit.reports.pages import to_data_url
from reidkit.store.rows import Sighting, Source, TrackFilter
from reidkit.store.store import Store
from reidkit.web.auth import MAX_UPLOAD_BYTES
from reidkit.web.dependencies import TEMPLATES, TrackFilterDep, WorkspaceDep
from reidkit.web.services import footage
from reidkit.web.services.browsing import is_anonymous
from reidkit.web.services.workspace import Workspace

FILTER_PARAMETERS = ("camera", "after", "before")


def render_page(request: Request, store: Store, template: str, **context: Any) -> Response:
    """`store` must be in a read transaction, so that the page and its revision are of one snapshot."""

    def build_url(path: str = "", **changes: Any) -> str:
        """Return this page's URL with `changes` applied. For another `path`, only the filter is carried over."""
        parameters = [
            (name, value)
            for name, value in request.query_params.multi_items()
            if value and name not in changes and (not path or name in FILTER_PARAMETERS)
        ]
        parameters += [(name, value) for name, value in changes.items() if value not in (None, "")]
        return f"{path or request.url.path}?{urlencode(parameters, doseq=True)}".removesuffix("?")

    def get_crop_urls(sighting: Sighting, max_count: int = 4) -> list[str]:
        return [to_data_url(crop.jpeg) for crop in store.tracks.get_crops(sighting.id, max_count)]

    workspace: Workspace = request.app.state.workspace
    sources, timeline = workspace.get_sources(store)
    context.setdefault("revision", store.decisions.get_revision())
    html = TEMPLATES.get_template(template).render(
        workspace=workspace,
        store=store,
        settings=store.get_settings(),
        sources=sources,
        timeline=timeline,
        cameras=sorted({source.camera for source in sources.values()} - {""}),
        has_clock=any(source.start for source in sources.values()),
        parameters=request.query_params,
        build_url=build_url,
        people_url="/identities" if is_anonymous(store) else "/people",
        can_play=lambda sighting: footage.can_play(store.directory, sources[sighting.video], sighting),
        get_frame_interval=footage.get_frame_interval,
        encode_filter=_encode_filter,
        max_upload_bytes=MAX_UPLOAD_BYTES,
        # Small images are embedded, which is faster than one request for each.
        src="src",
        crops=get_crop_urls,
        get_photo_urls=lambda name: list(map(to_data_url, store.names.get_photos(name))),
        play=lambda sighting: f"/tracks/{sighting.id}",
        **context,
    )
    return HTMLResponse(html.encode(errors="replace"))


def render_error_page(request: Request, status: int, detail: str) -> Response:
    html = TEMPLATES.get_template("error.html").render(
        workspace=request.app.state.workspace, detail=detail, settings={}
    )
    return HTMLResponse(html.encode(errors="replace"), status)


def _encode_filter(track_filter: TrackFilter) -> str:
    """Return the query string for the API and for downloads, with explicit UTC offsets."""
    parameters = [("camera", camera) for camera in track_filter.cameras]
    for name, limit in (("after", track_filter.after), ("before", track_filter.before)):
        if limit is not None:
            parameters.append((name, limit.isoformat() if isinstance(limit, datetime) else f"{limit:.3f}"))
    return f"?{urlencode(parameters)}" if parameters else ""


def _parse_page_filter(request: Request, workspace: WorkspaceDep, track_filter: TrackFilterDep) -> TrackFilter:
    """Read times as pages display them: in the footage's time zone, and truncated to whole seconds."""
    after, before = track_filter.after, track_filter.before
    if track_filter.uses_clock:
        with workspace.open_reader() as store:
            sources = workspace.get_sources(store)[0].values()
        selected = [source for source in sources if not track_filter.cameras or source.camera in track_filter.cameras]
        after = _localize_time(request.query_params.get("after", ""), selected) or after
        before = _localize_time(request.query_params.get("before", ""), selected) or before
    if isinstance(before, datetime):
        before += timedelta(seconds=0 if before.microsecond or before.year == datetime.max.year else 0.999)
    elif before is not None and before % 1 == 0:
        before += 0.999
    return replace(track_filter, after=after, before=before)


def _localize_time(text: str, sources: Iterable[Source]) -> datetime | None:
    """Give an ISO time that has no offset the time zone of the source that is nearest to it."""
    try:
        naive = datetime.fromisoformat(text)
    except ValueError:
        return None

    def compute_distance_s(span: tuple[datetime, float]) -> float:
        offset_s = (naive - span[0].replace(tzinfo=None)).total_seconds()
        return max(-offset_s, offset_s - span[1], 0)

    spans = [(source.start, source.duration) for source in sources if source.start and source.start.tzinfo]
    if naive.tzinfo or not spans or "-" not in text:
        return None
    return naive.replace(tzinfo=min(spans, key=compute_distance_s)[0].tzinfo)


PageFilterDep = Annotated[TrackFilter, Depends(_parse_page_filter)]
