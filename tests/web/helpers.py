"""Starting an app, reading the state of its run, and clicking on a camera's frame."""

import threading
from contextlib import contextmanager
from itertools import combinations
from queue import Queue

from footage import DEMO_GALLERY

import reidkit
from reidkit.store.store import Store

TOKEN = "t0ken-of-the-tests"
PERSON = "brown-jacket"
PHOTO = next(DEMO_GALLERY.glob(f"{PERSON}/*"))


@contextmanager
def serve_on_thread(*arguments, **options):
    """Yield the link that `reidkit.serve` reports."""
    stop, links = threading.Event(), Queue()
    options |= {"stop": stop, "on_ready": links.put}
    (thread := threading.Thread(target=reidkit.serve, args=arguments, kwargs=options, daemon=True)).start()
    try:
        yield links.get(timeout=60)
    finally:
        stop.set()
        thread.join()


def read_reviews(run):
    """Return the verdict and the name of each reviewed track, by track id."""
    with Store(run) as store:
        return {review.track_id: (review.verdict, review.person) for review in store.reviews.list_all()}


def read_tracks(run):
    with Store(run) as store:
        return {sighting.id: sighting for sighting in store.sightings.iterate_all()}


def find_concurrent_tracks(run):
    """Return two tracks of different identities that are on screen together."""
    return next(
        (first, second)
        for first, second in combinations(read_tracks(run).values(), 2)
        if first.video == second.video
        and first.identity != second.identity
        and min(first.end_s, second.end_s) - max(first.start_s, second.start_s) > 2
    )


def find_two_camera_journey(original):
    return next(journey for journey in original.identities if len(journey.cameras) == 2)


def list_files_containing(directory, text):
    return [path for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def click_frame(page, x, y, click_count=1):
    size = (frame := page.locator(".frame")).bounding_box()
    frame.click(position={"x": x * size["width"], "y": y * size["height"]}, click_count=click_count)
