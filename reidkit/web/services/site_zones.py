"""Changing the zones of running cameras, in the process and in the site file."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from reidkit.errors import ReidkitError, UsageError
from reidkit.live.run import LiveRun
from reidkit.live.site_file import SiteFile, SiteZone, TextEdit, ZoneSetting, format_zones
from reidkit.reports.visits.options import MAX_ZONES, NamedZone
from reidkit.store.store import Store


@dataclass(frozen=True)
class SaveResult:
    """The fields of the API's `SaveResponse`."""

    saved: bool = True
    cause: str = ""
    lines: str = ""
    edit: TextEdit | None = None


class SiteZones:
    """It is not thread-safe."""

    def __init__(self, live: LiveRun, config: Path) -> None:
        self._live, self._config = live, config
        self._applied: dict[tuple[str, ZoneSetting], list[SiteZone]] = {}
        self._unsaved_bases: dict[tuple[str, ZoneSetting], list[SiteZone]] = {}
        """For each setting that could not be saved, the zones that the file had at that time."""
        for camera, settings in live.site.cameras.items():
            self._applied[camera, "zones"] = list(map(SiteZone._make, settings.zones.items()))
            self._applied[camera, "ignore"] = [SiteZone("", corners) for corners in settings.ignore]
            with suppress(ReidkitError):  # only the file has their names
                if settings.ignore:
                    self._applied[camera, "ignore"] = SiteFile(config).get_zones(camera, "ignore")

    def get_zones(self, camera: str, setting: ZoneSetting) -> list[SiteZone]:
        return self._applied[camera, setting]

    def apply_change(
        self, camera: str, setting: ZoneSetting, change: Callable[[list[SiteZone]], list[SiteZone]]
    ) -> SaveResult:
        """`change` receives the file's present zones, with this process's unsaved changes applied."""
        applied = self._applied[key := (camera, setting)]
        try:
            file_zones = (site_file := SiteFile(self._config)).get_zones(camera, setting)
        except ReidkitError as error:
            zones = self._apply_zones(camera, setting, change(applied))
            self._unsaved_bases.setdefault(key, applied)
            return SaveResult(False, str(error), format_zones(setting, zones))
        base = self._unsaved_bases.get(key, applied)
        merged = [zone for zone in file_zones if zone in applied or zone not in base]
        merged += [zone for zone in applied if zone not in base]
        zones, edit = self._apply_zones(camera, setting, change(merged)), None
        try:
            site_file.write(edit := site_file.plan_edit(camera, setting, zones))
        except ReidkitError as error:
            self._unsaved_bases[key] = file_zones
            return SaveResult(False, str(error), format_zones(setting, zones), edit)
        self._unsaved_bases.pop(key, None)
        return SaveResult()

    def _apply_zones(self, camera: str, setting: ZoneSetting, zones: list[SiteZone]) -> list[SiteZone]:
        """Return `zones` as they are applied: without duplicates, and all with a name unless none needs one."""
        if len(zones := list(dict.fromkeys(zones))) > MAX_ZONES:
            raise UsageError(f"a camera may have at most {MAX_ZONES} zones of each kind")
        if setting == "zones" or any(zone.name for zone in zones):
            zones = _assign_names(zones)
        if setting == "ignore":
            self._live.cameras[camera].set_zones([zone.corners for zone in zones])
        else:
            with Store(self._live.directory) as store, store.transaction():
                other_rows = [row for row in store.get_settings().site_zones if row[0] != camera]
                store.put_settings(site_zones=other_rows + [NamedZone(camera, *zone) for zone in zones])
        self._applied[camera, setting] = zones
        return zones


def create_zone_name(used_names: Collection[str]) -> str:
    return next(name for number in count(1) if (name := f"zone-{number}") not in used_names)


def _assign_names(zones: Sequence[SiteZone]) -> list[SiteZone]:
    named_zones, used_names = dict[str, SiteZone](), {zone.name for zone in zones}
    for zone in zones:
        if (name := zone.name or create_zone_name(used_names | named_zones.keys())) in named_zones:
            raise UsageError(f"this camera already has a zone called {name!r}")
        named_zones[name] = zone._replace(name=name)
    return list(named_zones.values())
