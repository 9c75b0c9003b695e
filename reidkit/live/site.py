"""site.yaml: the cameras of a live run, and its settings."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator, field_validator, model_validator

from reidkit.errors import UsageError
from reidkit.live.sinks import parse_broker_address, parse_webhook_address
from reidkit.matching.matcher import check_false_match_rate
from reidkit.media.address import Address, expand_variables
from reidkit.media.overrides import VideoOverrides, parse_aspect, parse_rotation
from reidkit.media.sources import is_live
from reidkit.media.stream import TIMEOUT_S, StreamOptions, parse_camera_address
from reidkit.reports.visits.options import MAX_ZONES, NamedZone, check_zone_name
from reidkit.runs.cameras import check_camera_name
from reidkit.runtime.bundled import EMBEDDER_PATHS
from reidkit.runtime.inspectors import NO_INSPECTOR
from reidkit.runtime.models import check_device
from reidkit.runtime.worker_config import MAX_WORKERS
from reidkit.settings import Settings, read_yaml, validate_settings
from reidkit.tracking.views import NO_SPLIT, Grid, parse_split
from reidkit.tracking.zones import Zone, parse_zone

FORMAT = 1
MAX_CAMERAS = 256
_PATH_SETTINGS = ("gallery", "out", "model", "detector", "inspector")


def _validate_with(parse: Callable[[Any], Any], convert: Callable[[Any], Any] = str) -> PlainValidator:
    """Wrap `parse`, so that pydantic reports which setting raised a `UsageError`."""

    def validate(value: Any) -> Any:
        try:
            return value if isinstance(value, Address) else parse(convert(value))
        except UsageError as error:
            raise ValueError(str(error)) from None

    return PlainValidator(validate)


def _to_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _parse_token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", token := expand_variables(text)):
        raise UsageError("expected the token alone: ASCII, without spaces")
    return token


def _parse_listen_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (re.fullmatch(r"[\w.:\[\]-]*", host) and port.isdecimal() and 0 < int(port) < 65536):
        raise UsageError("expected a port, or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def _drop_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def to_zone_list(value: Any) -> Any:
    """`ignore` may hold one zone, or zones by name, in place of a list of zones."""
    match value:
        case dict():
            return list(value.values())
        case str() | [[str() | int() | float(), *_], *_]:
            return [value]
    return value


_ZoneSetting = Annotated[Zone, _validate_with(parse_zone, lambda corners: corners)]


class CameraSettings(Settings):
    url: Annotated[Address, _validate_with(parse_camera_address)]
    ignore: Annotated[list[_ZoneSetting], BeforeValidator(to_zone_list)] = Field([])
    zones: dict[Annotated[str, _validate_with(check_zone_name)], _ZoneSetting] = Field({}, max_length=MAX_ZONES)
    min_height: int | None = Field(None, ge=1)
    aspect: Annotated[float, _validate_with(parse_aspect)] | None = None
    rotate: Annotated[int, _validate_with(parse_rotation)] = 0
    split: Annotated[Grid, _validate_with(parse_split, lambda value: value)] = NO_SPLIT
    fisheye: bool = False
    timeout_s: float = Field(TIMEOUT_S, ge=1, le=600)
    verify_tls: bool = True

    @property
    def overrides(self) -> VideoOverrides:
        return VideoOverrides(aspect=self.aspect, rotate=self.rotate)

    def get_stream_options(self, nvdec: bool) -> StreamOptions:
        return StreamOptions(self.timeout_s, self.overrides, self.verify_tls, nvdec)

    @model_validator(mode="before")
    @classmethod
    def _expand_url_shorthand(cls, value: Any) -> Any:
        return _drop_none(value if isinstance(value, dict) else {"url": value})


class SiteSettings(Settings):
    format: int = FORMAT
    cameras: dict[str, CameraSettings] = Field(min_length=1, max_length=MAX_CAMERAS)
    gallery: Path | None = None
    out: Path | None = None
    model: Path | None = None
    detector: Path | None = None
    inspector: Path | None = None
    device: Annotated[str, _validate_with(check_device)] = "auto"
    workers: int | None = Field(None, ge=1, le=MAX_WORKERS)
    false_match_rate: float = 0.01
    min_height: int | None = Field(None, ge=1)
    keep_unknown: bool = False
    keep_days: float | None = Field(None, gt=0, le=3650)
    clips: bool = False
    mqtt: Annotated[Address, _validate_with(parse_broker_address)] | None = None
    webhook: Annotated[list[Annotated[Address, _validate_with(parse_webhook_address)]], BeforeValidator(_to_list)] = (
        Field([])
    )
    webhook_token: Annotated[str, _validate_with(_parse_token)] | None = Field(None, repr=False)
    metrics: Annotated[tuple[str, int], _validate_with(_parse_listen_address)] | None = None

    def list_zones(self) -> list[NamedZone]:
        return [NamedZone(name, *zone) for name, camera in self.cameras.items() for zone in camera.zones.items()]

    @field_validator("cameras", mode="before")
    @classmethod
    def _index_by_name(cls, value: Any) -> Any:
        """Also accept a list of cameras, each with a `name`."""
        if isinstance(value, list):
            if not all(isinstance(camera, dict) and isinstance(camera.get("name"), str) for camera in value):
                raise ValueError("give each camera a name, as in 'door: URL'")
            if duplicates := [name for name, count in Counter(camera["name"] for camera in value).items() if count > 1]:
                raise ValueError(f"two cameras are called {duplicates[0]!r}")
            value = {camera["name"]: {key: camera[key] for key in camera if key != "name"} for camera in value}
        if isinstance(value, dict) and "url" in value:
            raise ValueError("give each camera a name, with its settings indented below it")
        for name in value if isinstance(value, dict) else ():
            try:
                check_camera_name(str(name))
            except UsageError as error:
                raise ValueError(str(error)) from None
        return value


def read_site(
    sources: Sequence[str | Path], config: Path | None, camera_overrides: dict[str, Any] | None = None, **arguments: Any
) -> SiteSettings:
    """Read the settings, with paths relative to `config`'s directory. `arguments` that are not None override them."""
    if bool(sources) == bool(config):
        raise UsageError("give either cameras or --config FILE")
    try:
        values: dict[str, Any] = _drop_none(read_yaml(config)) if config else {"cameras": _name_cameras(sources)}
        if str(values.get("format", FORMAT)) != str(FORMAT):
            raise UsageError(f"{config}: has format {values['format']}, and this reidkit reads {FORMAT}; upgrade it")
        for name in _PATH_SETTINGS:
            if config and isinstance(values.get(name), str):
                values[name] = _resolve_path(config, name, values[name])
        site = validate_settings(SiteSettings, values | _drop_none(arguments), str(config or ""))
        if changes := _drop_none(camera_overrides or {}):
            cameras = {
                name: validate_settings(CameraSettings, vars(camera) | changes, "")
                for name, camera in site.cameras.items()
            }
            site = site.model_copy(update={"cameras": cameras})
    except UsageError as error:
        # An unquoted token that starts with * or ! is parsed as an alias or a tag, whose name the error quotes.
        error_message = re.sub(r"(alias| tag) ['\"].*", r"\1; put the value in quotes", str(error))
    else:
        check_false_match_rate(site.false_match_rate)
        if not (site.gallery or site.keep_unknown):
            raise UsageError(f"{config or 'cameras'}: give a gallery, or keep_unknown to keep everyone")
        if site.list_zones() and not site.keep_unknown:
            raise UsageError(f"{config}: zones measure everyone's visits, so they need keep_unknown: true")
        return site
    raise UsageError(error_message)


def _resolve_path(config: Path, setting: str, text: str) -> Path:
    if (setting == "inspector" and text.lower() == NO_INSPECTOR) or (setting == "model" and text in EMBEDDER_PATHS):
        return Path(text)
    if re.search(r"://|\x00", text):  # YAML appends an indented line to the value above it
        raise UsageError(f"{config}: {setting}: expected a path, and not a URL; check the indentation of the next line")
    try:
        return config.parent / Path(expand_variables(text)).expanduser()
    except RuntimeError:
        raise UsageError(f"{config}: {setting}: {Path(text).parts[0]} is not a known user's home directory") from None


def _name_cameras(sources: Sequence[str | Path]) -> dict[str, Address]:
    """Name each camera after its host or device, with a numeric suffix for duplicates."""
    if not all(map(is_live, sources)):
        raise UsageError("match files and cameras in separate runs")
    addresses = list(dict.fromkeys(parse_camera_address(str(source)) for source in sources))
    hosts = [address.host.rpartition("/")[2] for address in addresses]
    return {
        host if hosts.count(host) == 1 else f"{host}-{hosts[: index + 1].count(host)}": address
        for index, (host, address) in enumerate(zip(hosts, addresses, strict=True))
    }
