"""The Visits page with its CSV download, and the zone editor."""

from fastapi import APIRouter, Request, Response

from reidkit.reports.tables import to_csv
from reidkit.reports.visits.backgrounds import create_background, group_sources_by_camera, read_background
from reidkit.reports.visits.counting import has_identities
from reidkit.reports.visits.outputs import build_page_context, build_visits_table
from reidkit.reports.visits.results import VisitSummary
from reidkit.store.store import Store
from reidkit.web.api.visits import GapQuery, ZonesQuery
from reidkit.web.dependencies import TEMPLATES, VisitPageCacheDep, WorkspaceDep, ZoneEditorDep
from reidkit.web.rendering import PageFilterDep, render_page
from reidkit.web.services.visits import preview_visits, resolve_request_options

router = APIRouter()


@router.get("/visits")
def show_visits(
    request: Request,
    workspace: WorkspaceDep,
    cache: VisitPageCacheDep,
    track_filter: PageFilterDep,
    zones: ZonesQuery = None,
    gap_s: GapQuery = None,
) -> Response:
    with workspace.open_reader() as store:
        options = resolve_request_options(store, zones, gap_s) if has_identities(store) else None
    sections = cache.find_html(options, track_filter) if options else None
    with workspace.open_reader() as store:
        return render_page(request, store, "visits_page.html", options=options, sections=sections)


def render_visit_sections(store: Store, summary: VisitSummary) -> str:
    context = build_page_context(store, summary)
    return TEMPLATES.get_template("visit_sections.html").render(context, get_identity_url="/identities/{}".format)


@router.get("/zones")
def show_zone_editor(request: Request, workspace: WorkspaceDep, editor: ZoneEditorDep, camera: str) -> Response:
    zones = [zone._asdict() for zone in editor.list_zones(camera)]
    with Store(workspace.directory) as store:
        sources = group_sources_by_camera(workspace.get_sources(store)[0].values()).get(camera, [])
        create_background(store, sources)
    with workspace.open_reader() as store:
        return render_page(
            request,
            store,
            "zones.html",
            camera=camera,
            zones=zones,
            kinds=editor.list_kinds(camera),
            background=read_background(store, sources),
            aspect=sources[0].width / sources[0].height if sources else None,
        )


@router.get("/visits.csv")
def download_visits(
    workspace: WorkspaceDep, track_filter: PageFilterDep, zones: ZonesQuery = None, gap_s: GapQuery = None
) -> Response:
    with workspace.open_reader() as store:
        content = to_csv(build_visits_table(preview_visits(store, zones, gap_s, track_filter)))
    return Response(
        content, media_type="text/csv", headers={"Content-Disposition": 'attachment; filename="visits.csv"'}
    )
