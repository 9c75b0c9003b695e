"""`match` and `index` on cameras."""

import threading
from pathlib import Path

from reidkit.live.run import OnEvent, run_cameras
from reidkit.live.site import read_site
from reidkit.reports.run import Run
from reidkit.runs.arguments import Paths, Texts, to_list, to_path
from reidkit.runtime.models import Model
from reidkit.tracking.zones import Zones, parse_zones


def match_live(
    sources: Paths = (),
    gallery: str | Path | None = None,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    model: Model = None,
    detector: Model = None,
    inspector: Model = None,
    device: str | None = None,
    workers: int | None = None,
    false_match_rate: float | None = None,
    min_height: int | None = None,
    keep_unknown: bool | None = None,
    keep_days: float | None = None,
    webhook: Texts | None = None,
    metrics: int | str | None = None,
    mqtt: str | None = None,
    clips: bool | None = None,
    rotate: int | None = None,
    ignore: Zones = (),
    split: str | tuple[int, int] | None = None,
    fisheye: bool | None = None,
    on_event: OnEvent = lambda event: None,
    stop: threading.Event | None = None,
) -> Run:
    """Watch cameras for the people of a gallery directory, until `stop` is set or SIGTERM or SIGINT arrives.

    The cameras are `sources`, or those of the site file `config`, whose settings the other arguments override. With
    `keep_unknown`, the gallery may be left out. `on_event` is called in order, from one thread; if it raises, the run
    stops and raises that error.
    """
    site = read_site(
        to_list(sources),
        to_path(config),
        {"rotate": rotate, "ignore": list(parse_zones(ignore)) or None, "split": split, "fisheye": fisheye},
        gallery=gallery,
        out=out,
        model=model,
        detector=detector,
        inspector=inspector,
        device=device,
        workers=workers,
        false_match_rate=false_match_rate,
        min_height=min_height,
        keep_unknown=keep_unknown,
        keep_days=keep_days,
        webhook=webhook,
        metrics=metrics,
        mqtt=mqtt,
        clips=clips,
    )
    return run_cameras(site, to_path(config), on_event, stop)
