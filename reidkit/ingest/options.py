"""The options of `match` and `index`, and how a command's arguments combine with the values that a run has stored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from reidkit.errors import UsageError
from reidkit.ingest.start_times import parse_timezone
from reidkit.matching.matcher import check_false_match_rate
from reidkit.media.clock import parse_start_time
from reidkit.media.overrides import VideoOverrides
from reidkit.media.sources import VideoFile
from reidkit.runs.arguments import Texts, to_list
from reidkit.runs.cameras import check_camera_name
from reidkit.runtime.bundled import normalize_model
from reidkit.runtime.inspectors import normalize_inspector
from reidkit.store.rows import Source
from reidkit.store.settings import RunSettings
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.views import NO_SPLIT, Grid, parse_split
from reidkit.tracking.zones import Zone, parse_zones

Overrides = dict[str, Any]
"""The options that a command sets or resets, by name. The values are JSON-serializable."""


@dataclass(frozen=True)
class FootageOptions:
    """The options that describe a recording. Each source stores its own, since a run may hold several cameras."""

    min_height: int | None = None
    ignore: tuple[Zone, ...] = ()
    skim: bool = False
    fps: float | None = None
    aspect: float | None = None
    rotate: int = 0
    time_lapse: float | None = None
    start_time: str | None = None
    timezone: str | None = None
    camera: tuple[str, ...] = ()
    """Rules of the form `NAME` or `NAME=PATTERN`."""
    split: Grid = NO_SPLIT
    fisheye: bool = False
    tracks: str | None = None
    """The absolute path of a MOTChallenge file, or of a directory of them."""

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "FootageOptions":
        """Raises `UsageError` for an invalid value. Other keys of `values` are ignored."""
        values = {**values, "ignore": parse_zones(values.get("ignore", ())), "camera": tuple(values.get("camera", ()))}
        values["split"] = parse_split(values.get("split", NO_SPLIT))
        return cls(**{option.name: values[option.name] for option in fields(cls) if option.name in values})

    def __post_init__(self) -> None:
        self.to_tracking_options(), self.to_video_overrides()
        if self.tracks and (self.skim or self.fisheye or self.split != NO_SPLIT):
            raise UsageError("--tracks replaces detection, so it cannot be combined with --skim, --split or --fisheye")
        parse_timezone(self.timezone)
        if self.start_time is not None:
            parse_start_time(self.start_time, Path())
        for rule in self.camera:
            check_camera_name(rule.partition("=")[0].strip())

    def to_mapping(self) -> dict[str, Any]:
        """The values that differ from their defaults, in the form that JSON returns them."""
        return {name: _to_lists(value) for name, value in vars(self).items() if value != _DEFAULTS[name]}

    def to_tracking_options(self) -> TrackingOptions:
        return TrackingOptions(self.min_height, self.ignore, skim=self.skim, split=self.split, fisheye=self.fisheye)

    def to_video_overrides(self) -> VideoOverrides:
        return VideoOverrides(self.fps, self.aspect, self.rotate, self.time_lapse)


@dataclass(frozen=True)
class RunOptions:
    """The options that apply to a whole run. Paths are absolute, and `model` may be a bundled embedder's name."""

    gallery: str | None = None
    model: str | None = None
    detector: str | None = None
    inspector: str | None = None
    false_match_rate: float = 0.01
    keep_unknown: bool = False
    save_tracks: bool = False
    save_video: bool = False

    @classmethod
    def from_settings(cls, settings: RunSettings | None, overrides: Overrides) -> "RunOptions":
        stored = vars(settings) | settings.file_options if settings else {}
        values = {name: value for name, value in stored.items() if value is not None} | overrides
        return cls(**{option.name: values[option.name] for option in fields(cls) if option.name in values})

    @property
    def keep_boxes(self) -> bool:
        return self.keep_unknown or self.save_tracks or self.save_video


@dataclass(frozen=True)
class UpdateRequest:
    """One call of `match` or `index`. Only `overrides` outlasts the call."""

    sources: list[str | Path]
    output_directory: Path | None
    overrides: Overrides = field(default_factory=dict)
    prune: bool = False
    device: str = "auto"
    worker_count: int | None = None
    ray_address: str | None = None
    is_index: bool = False


_DEFAULTS = {option.name: option.default for options in (FootageOptions, RunOptions) for option in fields(options)}
_RESETTABLE = [name for name in _DEFAULTS if name != "gallery"]


def collect_overrides(reset: Texts, **arguments: Any) -> Overrides:
    """Validate the `arguments` that are not None, and add the default of each option named in `reset`."""
    names = [name.strip().removeprefix("--").replace("-", "_") for text in to_list(reset) for name in text.split(",")]
    if unknown_names := [name for name in names if name not in (*_RESETTABLE, "all")]:
        choices = ", ".join(name.replace("_", "-") for name in _RESETTABLE)
        raise UsageError(f"cannot reset {unknown_names[0]!r}; choose from all, {choices}")
    overrides = {name: _DEFAULTS[name] for name in (_RESETTABLE if "all" in names else names)}
    converters: dict[str, Any] = {"ignore": parse_zones, "split": parse_split, "camera": to_list}
    converters |= dict.fromkeys(["gallery", "detector", "tracks"], lambda path: str(Path(path).absolute()))
    converters |= {"model": lambda model: str(normalize_model(model)), "inspector": normalize_inspector}
    for name, value in arguments.items():
        if value is not None:
            overrides[name] = converters[name](value) if name in converters else value
    FootageOptions.from_mapping(overrides)
    check_false_match_rate(RunOptions.from_settings(None, overrides).false_match_rate)
    return {name: _to_lists(value) for name, value in overrides.items()}


def resolve_footage_options(
    files: Sequence[VideoFile], matched: Mapping[str, Source], related: Iterable[Source], overrides: Overrides
) -> dict[str, FootageOptions]:
    """By file name: the stored options, with `overrides` applied.

    A file has those of its source in `matched`. A new file inherits those of the `related` source with its name, or
    else of the latest one in the nearest directory, except for a literal start time and a single MOTChallenge file.
    """
    by_name: dict[str, Source] = {}
    by_directory: dict[Path | None, Source] = {}
    for source in sorted(related, key=lambda source: source.id):
        by_name[source.name] = source
        by_directory |= dict.fromkeys([None, *(source.path.parents if source.path else ())], source)
    options = {}
    for file in files:
        if own_source := matched.get(file.name) or by_name.get(file.name):
            stored = get_stored_options(own_source)
        else:
            neighbors = (by_directory[key] for key in [*file.path.parents, None] if key in by_directory)
            stored = next(map(get_stored_options, neighbors), {})
            if "%" not in stored.get("start_time", "%"):
                del stored["start_time"]
            if "tracks" in stored and Path(stored["tracks"]).is_file():
                del stored["tracks"]
        options[file.name] = FootageOptions.from_mapping(stored | overrides)
    return options


def get_stored_options(source: Source) -> dict[str, Any]:
    return dict(source.read_options.get("options", {}))


def _to_lists(value: Any) -> Any:
    return [*map(_to_lists, value)] if isinstance(value, tuple | list) else value
