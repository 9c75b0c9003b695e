"""The gap that ends a visit, and the named zones in which time is measured."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reidkit.errors import UsageError
from reidkit.store.settings import RunSettings
from reidkit.store.store import Store
from reidkit.tracking.zones import Zone, parse_zone

DEFAULT_GAP_S = 300.0
MAX_ZONES, MAX_NAME_LENGTH, MAX_LISTED_CAMERAS = 200, 100, 12


class NamedZone(NamedTuple):
    camera: str
    """Empty if the zone applies to every camera."""
    name: str
    """Zones with the same name are one area."""
    corners: Zone

    def applies_to(self, camera: str) -> bool:
        return self.camera in ("", camera)

    def to_text(self) -> str:
        """Return the form that `parse_named_zone` reads."""
        corners = " ".join(f"{x:g},{y:g}" for x, y in self.corners)
        return f"{self.camera}:{self.name}={corners}" if self.camera else f"{self.name}={corners}"


@dataclass(frozen=True)
class VisitOptions:
    gap_s: float = DEFAULT_GAP_S
    zones: tuple[NamedZone, ...] = ()
    """Those that were given after the run was made."""
    site_zones: tuple[NamedZone, ...] = ()
    """Those of a live run's site.yaml."""

    @classmethod
    def from_settings(cls, settings: RunSettings) -> "VisitOptions":
        zones, site_zones = (
            tuple(NamedZone(camera, name, parse_zone(corners)) for camera, name, corners in rows)
            for rows in (settings.visit_zones, settings.site_zones)
        )
        return cls(DEFAULT_GAP_S if settings.visit_gap_s is None else settings.visit_gap_s, zones, site_zones)

    @property
    def all_zones(self) -> tuple[NamedZone, ...]:
        return self.site_zones + self.zones

    @property
    def zone_names(self) -> list[str]:
        return list(dict.fromkeys(zone.name for zone in self.all_zones))


def check_zone_name(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()) or {":", "="} & set(name):
        raise UsageError(
            f"a zone's name must have 1 to {MAX_NAME_LENGTH} printable characters, and no : or =; got {name!r}"
        )
    return name


def parse_named_zone(text: str, cameras: Mapping[str, str]) -> NamedZone:
    """Parse `[CAMERA:]NAME=CORNERS`. `cameras` maps each accepted value of CAMERA to the camera's name."""
    label, separator, corners = text.rpartition("=") if isinstance(text, str) else ("", "", "")
    if not separator:
        raise UsageError(f"a zone must be [CAMERA:]NAME=CORNERS, as in till=0.5,0.4,1,1; got {text!r}")
    camera, _, name = (part.strip() for part in label.rpartition(":"))
    check_zone_name(name)
    if camera and camera not in cameras:
        known_cameras = ", ".join(sorted(set(cameras.values()))[:MAX_LISTED_CAMERAS])
        raise UsageError(f"zone {name!r}: the run has no camera {camera!r}; it has {known_cameras}")
    try:
        return NamedZone(camera and cameras[camera], name, parse_zone(corners))
    except UsageError as error:
        raise UsageError(f"zone {name!r}: {error}") from None


def resolve_options(store: Store, zones: Sequence[str] | None = None, gap_s: float | None = None) -> VisitOptions:
    """Return the run's stored options, with each argument that is not None in place of its stored value."""
    if gap_s is not None and not (math.isfinite(gap_s) and gap_s >= 0):
        raise UsageError(f"the gap must be a number of seconds >= 0, got {gap_s:g}")
    if zones and len(zones) > MAX_ZONES:
        raise UsageError(f"at most {MAX_ZONES} zones are supported, got {len(zones)}")
    stored = VisitOptions.from_settings(store.get_settings())
    return VisitOptions(
        stored.gap_s if gap_s is None else gap_s,
        stored.zones if zones is None else _parse_named_zones(store, zones),
        stored.site_zones,
    )


def save_options(store: Store, options: VisitOptions) -> None:
    """From then on, every refresh of the run rewrites visits.csv and visits.html."""
    with store.transaction():
        store.put_settings(visit_gap_s=options.gap_s, visit_zones=options.zones)


def _parse_named_zones(store: Store, texts: Iterable[str]) -> tuple[NamedZone, ...]:
    """A recording's name stands for its camera."""
    cameras = {source.name: source.camera for source in store.sources.list_all() if source.camera}
    cameras |= {camera: camera for camera in cameras.values()}
    return tuple(dict.fromkeys(parse_named_zone(text, cameras) for text in texts))
