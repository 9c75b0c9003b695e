"""The whole pipeline on a bundled clip and gallery."""

import shutil
from pathlib import Path

from reidkit.api.match import match
from reidkit.api.visits import count_visits
from reidkit.files import ASSETS
from reidkit.reports.run import Run
from reidkit.store.store import Store

DEMO_DIRECTORY = ASSETS / "demo"
DEMO_ZONES = ["left=0,0.25,0.4,0.8", "junction=0.4,0.25,0.72,0.8", "right=0.72,0.25,1,0.8"]


def demo(out: str | Path | None = None, *, device: str = "auto") -> Run:
    """Find the people of the bundled gallery in the bundled clip. The results go to runs/demo unless `out` is given."""
    clip, gallery = DEMO_DIRECTORY / "demo.mp4", DEMO_DIRECTORY / "gallery"
    run = match(clip, gallery, out, device=device, save_video=True, keep_unknown=True)
    # The app can enrol and erase people, which must not change the bundled gallery.
    gallery_copy = shutil.copytree(gallery, run.folder / "gallery", copy_function=shutil.copyfile, dirs_exist_ok=True)
    with Store(run.folder) as store, store.transaction():
        store.put_settings(gallery=str(gallery_copy.absolute()))
        has_zones = store.get_settings().counts_visits
    count_visits(run.folder, zones=None if has_zones else DEMO_ZONES)
    return run
