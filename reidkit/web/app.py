"""Assembling the routes into an application, and translating exceptions into responses."""

from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from reidkit import __version__
from reidkit.errors import ReidkitError
from reidkit.runs.decisions import OverlapError, StaleRevisionError
from reidkit.store.database import StoreError
from reidkit.web import api, files, pages, static_files, visit_pages
from reidkit.web.api.schemas import ErrorResponse
from reidkit.web.dependencies import TEMPLATES
from reidkit.web.rendering import render_error_page
from reidkit.web.services.packs import PackQueue
from reidkit.web.services.photos import PhotoRemover
from reidkit.web.services.reviewing import OverwriteError
from reidkit.web.services.uploads import UploadCache
from reidkit.web.services.visits import VisitPageCache
from reidkit.web.services.workspace import NotFoundError, Workspace
from reidkit.web.services.zones import ZoneEditor

_STATUS_BY_ERROR: dict[type[ReidkitError], tuple[int, str | None]] = {
    StaleRevisionError: (409, "stale"),
    OverlapError: (409, "overlap"),
    OverwriteError: (409, "overwrite"),
    NotFoundError: (404, None),
    StoreError: (503, None),
    ReidkitError: (400, None),
}
_ERROR_DESCRIPTIONS = {
    400: "The request cannot be carried out.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site.",
    404: "The resource does not exist, or has been erased.",
    409: "The edit conflicts with the stored data; see `code`.",
    413: "The request body is too large.",
    422: "A parameter is invalid.",
    500: "A file cannot be accessed.",
    503: "The store cannot be accessed.",
}


def create_app(workspace: Workspace, packs: PackQueue) -> FastAPI:
    """The result has no authentication, and must be wrapped in `AuthMiddleware`."""
    # `openapi_url=None` also disables the interactive documentation, which loads scripts from the internet.
    app = FastAPI(
        title="reidkit",
        version=__version__,
        openapi_url=None,
        redirect_slashes=False,
        # URLs contain names, so they must not reach an OpenTelemetry exporter of the calling program.
        telemetry={
            "tracing": False,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
            "auto_configure": False,
        },
    )
    for name in TEMPLATES.list_templates(["html"]):  # compiled now, so that no first request waits for it
        TEMPLATES.get_template(name)
    app.state.workspace, app.state.packs = workspace, packs
    app.state.uploads, app.state.zone_editor = UploadCache(workspace), ZoneEditor(workspace)
    app.state.photo_remover = PhotoRemover(workspace)
    app.state.visit_page_cache = VisitPageCache(workspace, visit_pages.render_visit_sections)
    app.include_router(visit_pages.router, include_in_schema=False)  # /visits.csv must precede /{table}.csv
    error_schema = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorResponse"}}}
    bearer_scheme = [Depends(HTTPBearer(auto_error=False))]  # only documents the scheme
    for router, body in ((api.router, {"model": ErrorResponse}), (files.router, {"content": error_schema})):
        responses: dict[int | str, dict[str, Any]] = {
            status: {"description": description, **body} for status, description in _ERROR_DESCRIPTIONS.items()
        }
        app.include_router(router, dependencies=bearer_scheme, responses=responses)
    app.include_router(pages.router, include_in_schema=False)
    app.add_route("/openapi.json", lambda _: JSONResponse(app.openapi()), include_in_schema=False)
    app.include_router(static_files.router, include_in_schema=False)
    for error_type in (ReidkitError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, _handle_error)
    return app


def _handle_error(request: Request, error: Exception) -> Response:
    code = None
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors()[:3])
    elif isinstance(error, OSError):
        status, detail = 500, error.strerror or "a file cannot be accessed"
    else:
        status, code = next(value for error_type, value in _STATUS_BY_ERROR.items() if isinstance(error, error_type))
        detail = request.app.state.workspace.redact_paths(str(error))
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/api"):
        return render_error_page(request, status, detail)
    return JSONResponse({"detail": detail, "code": code}, status, getattr(error, "headers", None))
