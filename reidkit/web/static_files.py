"""Scripts and stylesheets. Their URLs change with their content, so a browser may cache them."""

from pathlib import Path

from fastapi import APIRouter, Response

from reidkit.files import compute_fingerprint
from reidkit.reports.pages import TEMPLATE_DIRECTORY
from reidkit.web.services.workspace import NotFoundError

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
_PATHS = [*sorted(Path(__file__).with_name("static").iterdir()), TEMPLATE_DIRECTORY / "report.css"]
_CONTENTS = {path.name: path.read_text("utf-8") for path in _PATHS if path.suffix in _MEDIA_TYPES}
STATIC_URL = f"/static/{compute_fingerprint(_CONTENTS)[:12]}"

router = APIRouter(prefix=STATIC_URL)


@router.get("/{name}")
async def get_static_file(name: str) -> Response:
    if name not in _CONTENTS:
        raise NotFoundError("there is no such file")
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(_CONTENTS[name], media_type=_MEDIA_TYPES[Path(name).suffix], headers=headers)
