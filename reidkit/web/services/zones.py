"""A camera's ignore zones and counting zones. Those of a running camera are in the site file, and others in the run."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypeVar

import cv2
import numpy as np

from reidkit.errors import UsageError
from reidkit.live.site_file import SiteZone, ZoneSetting
from reidkit.reports.visits import options as visit_options
from reidkit.reports.visits.counting import has_identities
from reidkit.reports.visits.options import NamedZone, VisitOptions, check_zone_name
from reidkit.tracking.zones import Zone, parse_zone
from reidkit.web.services.site_zones import SaveResult, SiteZones, create_zone_name
from reidkit.web.services.workspace import NotFoundError, Workspace

MIN_ZONE_AREA = 1e-4
"""As a fraction of the frame's area."""

ZoneKind = Literal["ignore", "count"]
ZoneT = TypeVar("ZoneT")
_SETTINGS: dict[ZoneKind, ZoneSetting] = {"ignore": "ignore", "count": "zones"}


class CameraZone(NamedTuple):
    """The fields of the API's `ZoneModel`."""

    kind: ZoneKind
    name: str
    corners: Zone
    is_shared: bool = False

    def to_named_zone(self, camera: str) -> NamedZone:
        return NamedZone("" if self.is_shared else camera, self.name, self.corners)


def parse_camera_zone(
    kind: ZoneKind, name: str, corners: Sequence[Sequence[float]], is_shared: bool = False
) -> CameraZone:
    return CameraZone(kind, name.strip(), parse_zone(corners), is_shared and kind == "count")


class ZoneEditor:
    def __init__(self, workspace: Workspace) -> None:
        live = workspace.live
        self._workspace, self._lock = workspace, threading.Lock()
        self._site_zones = SiteZones(live, live.config) if live and live.config else None

    def list_kinds(self, camera: str) -> list[ZoneKind]:
        """The kinds of zone that can be edited for `camera`."""
        if (live := self._workspace.live) and self._get_site_zones(camera):
            return ["ignore", "count"] if live.site.keep_unknown else ["ignore"]
        with self._workspace.open_reader() as store:
            if camera not in store.sources.list_cameras():
                raise NotFoundError("there is no such camera")
            return ["count"] if has_identities(store) else []

    def list_zones(self, camera: str) -> list[CameraZone]:
        self.list_kinds(camera)
        site_zones = self._get_site_zones(camera)
        zones = [CameraZone("ignore", *zone) for zone in site_zones.get_zones(camera, "ignore")] if site_zones else []
        return zones + [
            CameraZone("count", zone.name, zone.corners, not zone.camera)
            for zone in self._get_visit_options().all_zones
            if zone.applies_to(camera)
        ]

    def replace_ignore_zones(self, camera: str, zones: Sequence[CameraZone]) -> SaveResult:
        if not (site_zones := self._get_site_zones(camera)):
            raise NotFoundError("there is no such running camera")
        new_zones = [SiteZone(zone.name, zone.corners) for zone in map(_validate_zone, zones)]
        with self._lock:
            return site_zones.apply_change(camera, "ignore", lambda _: new_zones)

    def update_zones(self, camera: str, added: CameraZone | None, removed: CameraZone | None) -> SaveResult:
        def change_site_zones(zones: list[SiteZone]) -> list[SiteZone]:
            return _replace_zone(zones, *(zone and SiteZone(zone.name, zone.corners) for zone in (added, removed)))

        editable_kinds, changed_zones = self.list_kinds(camera), [zone for zone in (added, removed) if zone]
        if len(kinds := {zone.kind for zone in changed_zones}) != 1:
            raise UsageError("give 'add', 'remove', or both with the same kind")
        if (kind := kinds.pop()) not in editable_kinds:
            raise UsageError(
                "ignore zones need a running camera" if kind == "ignore" else "counting needs a run that keeps everyone"
            )
        added = added and _validate_zone(added)
        with self._lock:
            stored_zones = self._get_visit_options().zones if kind == "count" else ()
            is_stored = any(zone.is_shared or zone.to_named_zone(camera) in stored_zones for zone in changed_zones)
            if (site_zones := self._get_site_zones(camera)) and not is_stored:
                return site_zones.apply_change(camera, _SETTINGS[kind], change_site_zones)
            self._update_stored_zones(*(zone and zone.to_named_zone(camera) for zone in (added, removed)))
            return SaveResult()

    def _update_stored_zones(self, added: NamedZone | None, removed: NamedZone | None) -> None:
        with self._workspace.open_writer() as store, store.transaction():
            options = VisitOptions.from_settings(store.get_settings())
            if removed in options.site_zones:
                raise UsageError("this zone is in the site file, and can be changed only while its camera runs")
            added = added and added._replace(name=added.name or create_zone_name(options.zone_names))
            zones = tuple(dict.fromkeys(_replace_zone(options.zones, added, removed)))
            if len(zones) > visit_options.MAX_ZONES:
                raise UsageError(f"a run may have at most {visit_options.MAX_ZONES} counting zones")
            visit_options.save_options(store, replace(options, zones=zones))

    def _get_site_zones(self, camera: str) -> SiteZones | None:
        return self._site_zones if (live := self._workspace.live) and camera in live.cameras else None

    def _get_visit_options(self) -> VisitOptions:
        return VisitOptions.from_settings(self._workspace.get_settings())


def _replace_zone(zones: Sequence[ZoneT], added: ZoneT | None, removed: ZoneT | None) -> list[ZoneT]:
    """`added` takes the position of `removed`, or else comes last."""
    replaced = [added if zone == removed else zone for zone in zones] if removed in zones else [*zones, added]
    return [zone for zone in replaced if zone is not None]


def _validate_zone(zone: CameraZone) -> CameraZone:
    if cv2.contourArea(cv2.convexHull(np.array(zone.corners, np.float32))) < MIN_ZONE_AREA:
        raise UsageError("this zone has no area; give two opposite corners, or three that are not in a line")
    if zone.name:
        check_zone_name(zone.name)
    return zone
