"""Writing an evidence pack. It holds nothing of anybody else but what is in the frames, and no path of this machine."""

import hashlib
import logging
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import av

from reidkit import __version__
from reidkit.errors import ReidkitError
from reidkit.files import compute_sha256
from reidkit.media.frame import Frame
from reidkit.media.photo import from_jpeg, to_jpeg
from reidkit.media.sources import describe_file
from reidkit.progress import Progress
from reidkit.reports import tables
from reidkit.reports.annotate import MAX_SIDE
from reidkit.reports.clips import BystanderDetector, Excerpt, blur_boxes
from reidkit.reports.footage import NoFootageError
from reidkit.reports.journeys import Journey
from reidkit.reports.pages import create_environment
from reidkit.reports.registered import write_registered
from reidkit.reports.timeline import Timeline
from reidkit.runtime.runner import Runner
from reidkit.store.directory import get_evidence_path
from reidkit.store.rows import Sighting, Source
from reidkit.store.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pack:
    path: Path
    sightings: int
    clips: int
    missing: dict[str, str]
    """Why there is no clip, for each `VIDEO#TRACK` that has none."""


class _ZipWriter:
    def __init__(self, file: zipfile.ZipFile, scratch_path: Path) -> None:
        self._file, self.scratch_path = file, scratch_path
        self.checksums: dict[str, str] = {}

    def add(self, name: str, content: bytes | Path) -> str:
        if isinstance(content, Path):
            self._file.write(content, name)
        else:
            self._file.writestr(name, content)
        self.checksums[name] = (
            compute_sha256(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
        )
        return name


@dataclass
class _Members:
    """The paths of one sighting's files in the zip file."""

    crops: list[str]
    footage: dict[str, str] = field(default_factory=dict)
    """With the keys `clip`, `still`, and `from` for the second at which the clip starts."""
    error_message: str = ""
    """Why there is no clip."""


def write_pack(
    store: Store,
    title: str,
    sightings: list[Sighting],
    output_path: Path,
    blur_detector: Runner | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Pack:
    """With `blur_detector`, the other people whom it detects are blurred."""
    stored_sources = store.sources.get_all()
    names = _shorten_names([stored_sources[video] for video in dict.fromkeys(sighting.video for sighting in sightings)])
    sources = {name: replace(stored_sources[video], name=name) for video, name in names.items()}
    public_sightings = [replace(sighting, video=names[sighting.video], runner_up=None) for sighting in sightings]
    members: dict[int, _Members] = {}
    with (
        write_registered(output_path, "pack", {store: sightings}) as partial_path,
        zipfile.ZipFile(partial_path, "w") as file,
        Progress("packing", len(sightings), "sightings") as progress,
    ):
        partial_path.chmod(0o600)
        writer = _ZipWriter(file, partial_path.with_suffix(".mp4"))
        for number, sighting in enumerate(sightings, 1):
            source = stored_sources[sighting.video]
            members[sighting.id] = _add_sighting(writer, store, source, sighting, f"{number:03}", blur_detector)
            progress.advance()
            on_progress(number / len(sightings))
        files = {track_id: track_members.footage for track_id, track_members in members.items()}
        missing = {
            sighting.reference: message
            for sighting in public_sightings
            if (message := members[sighting.id].error_message)
        }
        hashes = {name: _get_source_sha256(source) for name, source in sources.items()}
        table = _build_table(store, public_sightings, sources, files, missing, hashes)
        writer.add("sightings.csv", tables.to_csv(table))
        timeline, template = Timeline(sources.values()), create_environment().get_template("pack.html")
        page = template.render(
            title=title,
            journey=Journey.from_sightings(public_sightings, timeline),
            axis=timeline.create_axis(public_sightings, whole=False),
            sources=sources,
            files=files,
            missing=missing,
            hashes=hashes,
            blurred=bool(blur_detector),
            version=__version__,
            crops=lambda sighting: members[sighting.id].crops,
            play=lambda sighting: files[sighting.id].get("clip"),
            src="src",
        )
        writer.add("index.html", page.encode(errors="replace"))
        writer.add("SOURCES.sha256", _format_checksums({name: digest for name, digest in hashes.items() if digest}))
        writer.add("SHA256SUMS", _format_checksums(writer.checksums))
    return Pack(output_path, len(sightings), len(sightings) - len(missing), missing)


def _add_sighting(
    writer: _ZipWriter, store: Store, source: Source, sighting: Sighting, stem: str, blur_detector: Runner | None
) -> _Members:
    crops, clip_path = store.tracks.get_crops(sighting.id), writer.scratch_path
    members = _Members([writer.add(f"crops/{stem}-{rank}.jpg", crop.jpeg) for rank, crop in enumerate(crops, 1)])
    try:
        clip_path.touch(0o600)
        excerpt = Excerpt.from_sighting(store, source, sighting, blur_detector)
        excerpt.write(clip_path, *excerpt.span, MAX_SIDE)
        members.footage |= {"clip": writer.add(f"clips/{stem}.mp4", clip_path), "from": f"{excerpt.span[0]:.3f}"}
        still: bytes | None = to_jpeg(excerpt.read_still(crops[0].time if crops else sighting.start_s), 92)
    except (ReidkitError, av.FFmpegError) as error:
        members.error_message = str(error) if isinstance(error, NoFootageError) else "its footage cannot be read"
        still = _read_live_still(store, source, sighting, blur_detector)
        log.warning("%s: %s", sighting.reference, members.error_message)
    finally:
        clip_path.unlink(missing_ok=True)
    if still:
        members.footage["still"] = writer.add(f"stills/{stem}.jpg", still)
    return members


def _shorten_names(sources: list[Source]) -> dict[str, str]:
    """A source's name may hold local directories. Keep only as many trailing parts as make the names unique."""
    parts = {source.name: PurePosixPath(source.name.rpartition(": ")[2]).parts for source in sources}
    for depth in (1, 2):
        if len(
            set((names := {name: "/".join(path_parts[-depth:]) for name, path_parts in parts.items()}).values())
        ) == len(names):
            return names
    return {name: f"{number}/{path_parts[-1]}" for number, (name, path_parts) in enumerate(parts.items(), 1)}


def _get_source_sha256(source: Source) -> str:
    """Of the recording as it was read. Results from format 1 have none stored, so their file is read now."""
    if source.content.sha256 or not (source.path and source.has_footage and source.path.exists()):
        return source.content.sha256
    return describe_file(source.path, source.path.parent).compute_sha256()


def _read_live_still(store: Store, source: Source, sighting: Sighting, blur_detector: Runner | None) -> bytes | None:
    if source.path or not (path := get_evidence_path(store.directory, source.id, sighting.track, ".jpg")).is_file():
        return None
    if not blur_detector:
        return path.read_bytes()
    # Which box is theirs in this frame is not stored, so everyone is blurred. The crops show the person.
    frame = Frame.from_array(image := from_jpeg(path.read_bytes()))
    blur_boxes(image, frame, BystanderDetector(blur_detector, source)(frame), None)
    return to_jpeg(image, 92)


def _build_table(
    store: Store,
    sightings: list[Sighting],
    sources: dict[str, Source],
    files: dict[int, dict[str, str]],
    missing: dict[str, str],
    hashes: dict[str, str],
) -> tables.Table:
    named = [
        sighting if sighting.status == "named" else replace(sighting, person=None, score=0.0) for sighting in sightings
    ]
    rows = tables.build_sightings_table(named, sources, store.reviews.list_all())
    yield *next(rows), "clip", "clip_start_s", "still", "source_sha256", "note"
    for row, sighting in zip(rows, sightings, strict=True):
        members = (files[sighting.id].get(kind, "") for kind in ("clip", "from", "still"))
        yield *row, *members, hashes[sighting.video], missing.get(sighting.reference, "")


def _format_checksums(hashes: dict[str, str]) -> bytes:
    """As `sha256sum --check` reads them."""
    return "".join(f"{value}  {' '.join(name.splitlines())}\n" for name, value in hashes.items()).encode()
