"""Find enrolled people in video, and train and export the networks that do it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime reports usage to its vendor unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.3.0"

# The public functions load on first use, so that importing reidkit costs nothing.
_PUBLIC = {
    "bench": "api.bench",
    "demo": "api.demo",
    "doctor": "api.doctor",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "import_model": "api.export",
    "read_model_card": "api.export",
    "Detector": "api.frames",
    "Embedder": "api.frames",
    "Pipeline": "api.frames",
    "gallery_add": "api.gallery",
    "gallery_list": "api.gallery",
    "gallery_remove": "api.gallery",
    "gallery_rename": "api.gallery",
    "harvest": "api.harvest",
    "match_live": "api.live",
    "index": "api.match",
    "match": "api.match",
    "pack": "api.pack",
    "erase": "api.review",
    "list_decisions": "api.review",
    "review": "api.review",
    "undo": "api.review",
    "search": "api.search",
    "Site": "api.site",
    "SiteCamera": "api.site",
    "train": "api.train",
    "count_visits": "api.visits",
    "ReidkitError": "errors",
    "Seen": "matching.sightings",
    "Detections": "tracking.detector",
    "serve": "web.server",
}
__all__ = list(_PUBLIC)

if TYPE_CHECKING:
    from reidkit.api.bench import bench as bench
    from reidkit.api.demo import demo as demo
    from reidkit.api.doctor import doctor as doctor
    from reidkit.api.evaluate import evaluate as evaluate
    from reidkit.api.export import export as export
    from reidkit.api.export import import_model as import_model
    from reidkit.api.export import read_model_card as read_model_card
    from reidkit.api.frames import Detector as Detector
    from reidkit.api.frames import Embedder as Embedder
    from reidkit.api.frames import Pipeline as Pipeline
    from reidkit.api.gallery import gallery_add as gallery_add
    from reidkit.api.gallery import gallery_list as gallery_list
    from reidkit.api.gallery import gallery_remove as gallery_remove
    from reidkit.api.gallery import gallery_rename as gallery_rename
    from reidkit.api.harvest import harvest as harvest
    from reidkit.api.live import match_live as match_live
    from reidkit.api.match import index as index
    from reidkit.api.match import match as match
    from reidkit.api.pack import pack as pack
    from reidkit.api.review import erase as erase
    from reidkit.api.review import list_decisions as list_decisions
    from reidkit.api.review import review as review
    from reidkit.api.review import undo as undo
    from reidkit.api.search import search as search
    from reidkit.api.site import Site as Site
    from reidkit.api.site import SiteCamera as SiteCamera
    from reidkit.api.train import train as train
    from reidkit.api.visits import count_visits as count_visits
    from reidkit.errors import ReidkitError as ReidkitError
    from reidkit.matching.sightings import Seen as Seen
    from reidkit.tracking.detector import Detections as Detections
    from reidkit.web.server import serve as serve


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'reidkit' has no attribute {name!r}")
    return getattr(import_module(f"reidkit.{_PUBLIC[name]}"), name)
