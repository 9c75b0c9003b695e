"""`Site`: names, site-wide identities and vectors for a program's own frames, boxes and tracks."""

import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from reidkit.api.boxes import parse_boxes, parse_track_ids
from reidkit.api.frames import Channels, Detector, Embedder, ImageInput, ImageReader, check_seconds, open_caller_models
from reidkit.errors import UsageError
from reidkit.live.caller_camera import CallerCamera, SiteSeen
from reidkit.live.caller_run import ORIGIN, CallerRun, check_site_directory
from reidkit.live.gallery import LiveGallery
from reidkit.live.identity_index import IdentityIndex
from reidkit.matching.matcher import check_false_match_rate
from reidkit.matching.sightings import TrackEvent
from reidkit.reports.run import Run
from reidkit.runs.arguments import to_path
from reidkit.runs.cameras import check_camera_name
from reidkit.runtime.models import Model
from reidkit.store.directory import claim_run
from reidkit.store.rows import Source
from reidkit.tracking.caller_trackers import TrackId
from reidkit.tracking.pipeline import TrackingOptions
from reidkit.tracking.track import Track
from reidkit.tracking.zones import Zones, parse_zones


class Site(ImageReader):
    """Any number of cameras that share their models, a gallery directory and one set of identities.

    Nothing is written unless `out` names a run directory. That run keeps strangers only with `keep_unknown`, which
    defaults to true if there is no `gallery`. Each camera may be updated from a thread of its own.

    Changes to the gallery apply within seconds. `model` and `detector` also take an open `Embedder` and `Detector`. The
    bundled detector is loaded only for a gallery, or for frames without boxes.

    With `out`, each track is stored when it ends or is named, and has clock times if its camera's first `seconds` is a
    Unix time. Its number in the run is the caller's id, except that strings, reused ids and ids of 1,000,000,000 or
    more are numbered from 1,000,000,000. A later site adds to the run, with the sources `door-2`, `door-3` and so on,
    and its identities span them all.
    """

    def __init__(
        self,
        gallery: str | Path | None = None,
        out: str | Path | None = None,
        *,
        channels: Channels = None,
        model: Model | Embedder = None,
        detector: Model | Detector = None,
        inspector: Model = None,
        device: str = "auto",
        false_match_rate: float = 0.01,
        keep_unknown: bool | None = None,
    ) -> None:
        check_false_match_rate(false_match_rate)
        gallery_directory, run_directory = to_path(gallery), to_path(out)
        self._keep_unknown = gallery is None if keep_unknown is None else keep_unknown
        if run_directory:
            if not (gallery_directory or self._keep_unknown):
                raise UsageError("out= needs a gallery or keep_unknown, since the run would stay empty")
            check_site_directory(run_directory, gallery_directory)
        self._models, channels, self._min_height = open_caller_models(detector, model, inspector, device, channels)
        super().__init__(channels)
        self.run: Run | None = None
        """With `out`, the results, once the site is closed."""
        self._gallery = LiveGallery(gallery_directory, self._models.to_models()) if gallery_directory else None
        self._false_match_rate, self._is_closed = false_match_rate, False
        self._index = IdentityIndex(self._models.embedder.card.calibration)
        self._cameras: dict[str, SiteCamera] = {}
        self._lock = threading.Lock()
        """Guards the index and the run. A camera's lock is acquired before it."""
        self._run_writer: CallerRun | None = None
        with ExitStack() as stack:
            if run_directory:
                store = stack.enter_context(claim_run(run_directory, "live", ORIGIN))
                with store.transaction():
                    store.put_settings(
                        gallery=gallery_directory and str(gallery_directory.absolute()),
                        false_match_rate=false_match_rate,
                        keep_unknown=self._keep_unknown,
                    )
                self._run_writer = CallerRun(store, self._models, self._gallery)
            if self._gallery:
                _start_gallery_thread(self._gallery, stack)
            self._resources = stack.pop_all()

    def __enter__(self) -> "Site":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_camera(
        self, name: str, *, min_height: int | None = None, ignore: Zones = (), track_timeout_s: float = 10.0
    ) -> "SiteCamera":
        """A caller's track ends when its id has been absent for `track_timeout_s`, since trackers reuse ids.

        `get_identities` and `get_names` hold the latest track of each id.
        """
        if not isinstance(name, str):
            raise UsageError(f"a camera's name must be a string, got {name!r}")
        if not track_timeout_s > 0:
            raise UsageError(f"track_timeout_s must be > 0, got {track_timeout_s}")
        source = Source(name, None, "live", camera=check_camera_name(name), keep_unknown=self._keep_unknown)
        min_height = self._min_height if min_height is None else min_height
        options = TrackingOptions(min_height, parse_zones(ignore), live=True)
        camera = CallerCamera(source, self._models, options, track_timeout_s, self._gallery, self._false_match_rate)
        with self._lock:
            self._check_open()
            if name in self._cameras:
                raise UsageError(f"the site already has a camera called {name!r}")
            if self._run_writer:
                self._run_writer.add_camera(camera)
            self._cameras[name] = SiteCamera(self, camera)
            return self._cameras[name]

    def get_identities(self) -> dict[tuple[str, TrackId], int]:
        """By camera and track. Until the site is closed, each call links all tracks, and the result may change.

        After `close`, a site whose run keeps everyone returns the run's identity numbers, which may differ from the
        provisional ones. A track that the run leaves unassigned gets a number of its own.
        """
        with self._lock:
            if not self._is_closed:
                self._index.update_identities()
            return {
                (name, self._cameras[name]._camera.get_track_id(number)): identity
                for (name, number), identity in sorted(self._index.identities.items())
            }

    def get_names(self) -> dict[tuple[str, TrackId], str]:
        """By camera and track, for the tracks that have a name. Some are named only when they end."""
        names: dict[tuple[str, TrackId], str] = {}
        for name, camera in list(self._cameras.items()):
            with camera._lock:
                names |= {(name, track_id): person for track_id, person in camera._camera.get_names().items()}
        return names

    def close(self) -> None:
        """End all tracks, link them for the last time, and write the run's outputs. Later calls do nothing."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
        with self._resources:
            for camera in self._cameras.values():
                with camera._lock:
                    self._add_results(camera._camera, *camera._camera.close())
            with self._lock:
                self._index.update_identities()
                self._index.drop_vectors()
                if self._run_writer:
                    self.run = self._run_writer.finish()
                    if self._keep_unknown:
                        self._index.identities = self._run_writer.read_identities(self._index.identities)

    def _check_open(self) -> None:
        if self._is_closed:
            raise UsageError("the site is closed")

    def _add_results(self, camera: CallerCamera, tracks: list[Track], events: list[TrackEvent]) -> None:
        with self._lock:
            self._index.add_tracks(camera.source.camera, tracks, camera.source.duration)
            if self._run_writer:
                self._run_writer.add_events(camera.source.camera, events)


class SiteCamera:
    """One camera of a `Site`, as returned by `add_camera`."""

    def __init__(self, site: Site, camera: CallerCamera) -> None:
        self.name = camera.source.camera
        self._site, self._camera, self._lock = site, camera, threading.Lock()

    def update(self, frame: ImageInput, seconds: float, boxes: Any = None, track_ids: Any = None) -> list[SiteSeen]:
        """Everyone in view in this frame, which was taken at `seconds` on any clock: with `boxes`, one for each box.

        `boxes` is (N, 4): left, top, right, bottom, in pixels. `track_ids` holds N integers or strings. Without
        `track_ids` the boxes are tracked, and without `boxes` people are detected too. The frame may be reused
        afterwards. A new size, or a time before the last, ends all tracks.

        An id of None or below 0 marks a box that is not tracked, whose `track` is -1. A box is skipped if it is outside
        the frame, below `min_height` or in an `ignore` zone; a track with no other box has no vector and no identity.
        One of reidkit's own tracks that ends within a second may have been joined to an earlier one, and then has no
        identity. Provisional identities are updated every 1 to 5 seconds of camera time, by the number of tracks.
        """
        parsed_boxes = None if boxes is None else parse_boxes(boxes)
        parsed_ids = None if track_ids is None else parse_track_ids(track_ids, parsed_boxes)
        parsed_frame = self._site._read_frame(frame, time=check_seconds(seconds))
        with self._lock:
            self._site._check_open()
            self._site._add_results(self._camera, *self._camera.update(parsed_frame, parsed_boxes, parsed_ids))
            return self._camera.get_visible_people(self._site._index.identities)


def _start_gallery_thread(gallery: LiveGallery, stack: ExitStack) -> None:
    """`stack` joins the thread. It is a daemon, so that a program that omits `close` can still exit."""
    stop = threading.Event()
    thread = threading.Thread(target=gallery.follow, args=[stop], name="reidkit-gallery", daemon=True)
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop.set)
