"""`match` and `index` on files."""

from dataclasses import replace
from pathlib import Path

from reidkit.ingest.options import UpdateRequest, collect_overrides
from reidkit.ingest.session import open_update_session
from reidkit.live.delivery import Delivery
from reidkit.live.maintenance import recover_run
from reidkit.reports.run import Run
from reidkit.runs.arguments import Paths, Texts, to_list, to_path
from reidkit.runtime.models import Model
from reidkit.tracking.zones import Zones


def match(
    sources: Paths,
    gallery: str | Path | None = None,
    out: str | Path | None = None,
    *,
    model: Model = None,
    detector: Model = None,
    inspector: Model = None,
    device: str = "auto",
    false_match_rate: float | None = None,
    min_height: int | None = None,
    save_tracks: bool | None = None,
    save_video: bool | None = None,
    keep_unknown: bool | None = None,
    start_time: str | None = None,
    timezone: str | None = None,
    fps: float | None = None,
    aspect: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    camera: Texts | None = None,
    rotate: int | None = None,
    ignore: Zones | None = None,
    time_lapse: float | None = None,
    skim: bool | None = None,
    split: str | tuple[int, int] | None = None,
    fisheye: bool | None = None,
    tracks: str | Path | None = None,
    prune: bool = False,
    reset: Texts = (),
    webhook: Texts = (),
    mqtt: str | None = None,
) -> Run:
    """Find the people of the directory `gallery` in video files and directories, and write the run directory `out`.

    Only files without valid stored results are read. An option that is None keeps the value that the run has stored,
    and those named in `reset` return to their defaults. An unusable file does not raise: it is listed in the result's
    `failures`.
    """
    overrides = collect_overrides(
        reset,
        gallery=gallery,
        model=model,
        detector=detector,
        inspector=inspector,
        false_match_rate=false_match_rate,
        min_height=min_height,
        save_tracks=save_tracks,
        save_video=save_video,
        keep_unknown=keep_unknown,
        start_time=start_time,
        timezone=timezone,
        fps=fps,
        aspect=aspect,
        camera=camera,
        rotate=rotate,
        ignore=ignore,
        time_lapse=time_lapse,
        skim=skim,
        tracks=tracks,
        split=split,
        fisheye=fisheye,
    )
    delivery = Delivery(webhook, mqtt)
    request = UpdateRequest(to_list(sources), to_path(out), overrides, prune, device, workers, ray)
    with open_update_session(request) as session:
        recover_run(session.store)
        run = session.update_run()
        return replace(run, failures=run.failures | delivery.deliver(session.store, run))


def index(
    sources: Paths,
    out: str | Path | None = None,
    *,
    model: Model = None,
    detector: Model = None,
    inspector: Model = None,
    device: str = "auto",
    min_height: int | None = None,
    save_tracks: bool | None = None,
    save_video: bool | None = None,
    start_time: str | None = None,
    timezone: str | None = None,
    fps: float | None = None,
    aspect: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    camera: Texts | None = None,
    rotate: int | None = None,
    ignore: Zones | None = None,
    time_lapse: float | None = None,
    skim: bool | None = None,
    split: str | tuple[int, int] | None = None,
    fisheye: bool | None = None,
    tracks: str | Path | None = None,
    prune: bool = False,
    reset: Texts = (),
) -> Run:
    """Keep everyone in video files and directories, and group their tracks into the result's anonymous `identities`.

    Other sources may be added to the same `out`. Options are stored and reset as by `match`.
    """
    overrides = collect_overrides(
        reset,
        model=model,
        detector=detector,
        inspector=inspector,
        min_height=min_height,
        save_tracks=save_tracks,
        save_video=save_video,
        start_time=start_time,
        timezone=timezone,
        fps=fps,
        aspect=aspect,
        camera=camera,
        rotate=rotate,
        ignore=ignore,
        time_lapse=time_lapse,
        skim=skim,
        tracks=tracks,
        split=split,
        fisheye=fisheye,
    )
    request = UpdateRequest(to_list(sources), to_path(out), overrides, prune, device, workers, ray, is_index=True)
    with open_update_session(request) as session:
        recover_run(session.store)
        return session.update_run()
