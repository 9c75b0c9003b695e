"""Routes that read and change a camera's zones. Corners are fractions of the frame's width and height."""

from typing import Annotated

from fastapi import APIRouter, Body

from reidkit.reports.visits.options import MAX_ZONES
from reidkit.tracking.zones import Zone
from reidkit.web.api.schemas import ResponseModel
from reidkit.web.dependencies import ZoneEditorDep
from reidkit.web.services.zones import CameraZone, ZoneKind, parse_camera_zone

router = APIRouter(tags=["zones"])


class ZoneModel(ResponseModel):
    kind: ZoneKind
    """`ignore`: nobody in it is tracked. `count`: visits are timed in it."""
    name: str = ""
    corners: list[tuple[float, float]]
    is_shared: bool = False
    """Whether it is a counting zone of every camera."""

    def to_zone(self) -> CameraZone:
        return parse_camera_zone(self.kind, self.name, self.corners, self.is_shared)


class ManualEditResponse(ResponseModel):
    line_number: int
    old_text: str
    new_text: str


class SaveResponse(ResponseModel):
    saved: bool
    cause: str
    """Why the site file could not be written."""
    lines: str
    """If not `saved`: the camera's setting, in YAML."""
    edit: ManualEditResponse | None
    """If not `saved`: the replacement to make in the site file by hand, if one could be determined."""


class ZonesResponse(SaveResponse):
    zones: list[ZoneModel]
    """The zones that apply now, whether or not they were saved."""


class IgnoreZonesResponse(SaveResponse):
    zones: list[Zone]


@router.get("/zones")
def list_zones(editor: ZoneEditorDep, camera: str) -> list[ZoneModel]:
    return list(map(ZoneModel.model_validate, editor.list_zones(camera)))


@router.patch("/zones")
def update_zones(
    editor: ZoneEditorDep, camera: str, add: ZoneModel | None = None, remove: ZoneModel | None = None
) -> ZonesResponse:
    """Add a zone, remove one, or replace one with another of its kind. Any other stays, whoever put it there."""
    result = editor.update_zones(camera, add.to_zone() if add else None, remove.to_zone() if remove else None)
    return ZonesResponse(**vars(result), zones=list_zones(editor, camera))


@router.put("/cameras/{camera}/zones")
def replace_ignore_zones(
    editor: ZoneEditorDep,
    camera: str,
    zones: Annotated[list[list[tuple[float, float]]], Body(embed=True, max_length=MAX_ZONES)],
) -> IgnoreZonesResponse:
    """Replace all ignore zones of a running camera."""
    result = editor.replace_ignore_zones(camera, [parse_camera_zone("ignore", "", corners) for corners in zones])
    ignore_zones = [zone.corners for zone in editor.list_zones(camera) if zone.kind == "ignore"]
    return IgnoreZonesResponse(**vars(result), zones=ignore_zones)
