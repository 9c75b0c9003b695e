"""Reloading the gallery of a live run."""

import errno
import os
import pickle
import shutil
import threading
from pathlib import Path

import pytest
from live_rig import wait_until

from reidkit.live import gallery as gallery_module
from reidkit.runtime.pipeline_models import Models


@pytest.fixture
def live_gallery(gallery, monkeypatch):
    monkeypatch.setattr(gallery_module, "POLL_INTERVAL_S", 0.01)
    live_gallery, stop = gallery_module.LiveGallery(gallery, Models.open(None, None, "cpu", 1)), threading.Event()
    (thread := threading.Thread(target=live_gallery.follow, args=[stop])).start()
    yield live_gallery
    stop.set()
    thread.join()


def test_a_camera_never_embeds_photos_for_a_gray_track(live_gallery, gallery, monkeypatch):
    (gallery / "brown-jacket").rename(gallery / "renamed")
    wait_until(lambda: "renamed" in live_gallery.snapshot)
    monkeypatch.setattr("reidkit.gallery.loading.embed_crops", None)
    monkeypatch.setattr("reidkit.gallery.cache.load_entries", None)
    snapshot = pickle.loads(pickle.dumps(live_gallery.snapshot))
    assert (snapshot.gallery.grayscale.vectors != snapshot.gallery.vectors).any()


def test_removing_a_person_is_not_a_rename_to_somebody_with_the_same_photos(gallery):
    shutil.copytree(gallery / "long-coat", gallery / "twin")
    live_gallery = gallery_module.LiveGallery(gallery, Models.open(None, None, "cpu", 1))
    shutil.rmtree(gallery / "long-coat")
    (gallery / "brown-jacket").rename(gallery / "first")
    assert [live_gallery.get_current_name(name) for name in ("long-coat", "brown-jacket")] == [None, "first"]
    (gallery / "first").rename(gallery / "second")
    assert live_gallery.get_current_name("brown-jacket") == "second"


@pytest.mark.parametrize(("owner", "function_name"), [(Path, "open"), (os, "scandir")])
def test_a_read_error_during_a_reload_keeps_the_last_good_gallery(
    live_gallery, gallery, monkeypatch, owner, function_name
):
    def fail_for_one_person(path, *arguments, **options):
        if "long-coat" in str(path):
            raise OSError(errno.EIO, "Input/output error", str(path))
        return original(path, *arguments, **options)

    original = getattr(owner, function_name)
    with monkeypatch.context() as patch:
        patch.setattr(owner, function_name, fail_for_one_person)
        (gallery / "brown-jacket").rename(gallery / "renamed")
        wait_until(lambda: live_gallery.warning)
        assert "long-coat" in live_gallery and {"long-coat", "renamed"} <= live_gallery.snapshot.names
    wait_until(lambda: not live_gallery.warning)
    assert "long-coat" in live_gallery and not live_gallery.gallery.failures


def test_the_reload_loop_survives_an_unexpected_error(live_gallery, gallery, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gallery_module, "open_gallery", lambda *_, **__: 1 / 0)
        (gallery / "brown-jacket").rename(gallery / "renamed")
        wait_until(lambda: "ZeroDivisionError" in live_gallery.warning)
    wait_until(lambda: "renamed" in live_gallery.snapshot)


def test_an_empty_gallery_names_nobody_until_it_has_photos(live_gallery, gallery):
    backup = shutil.copytree(gallery / "long-coat", gallery.with_name("backup"))
    for photo in gallery.glob("*/*"):
        photo.unlink()
    wait_until(lambda: "no usable photos" in live_gallery.problem)
    assert "long-coat" not in live_gallery and not live_gallery.snapshot.names
    backup.rename(gallery / "restored")
    wait_until(lambda: "restored" in live_gallery.snapshot)
    assert live_gallery.gallery.names == ["restored"] and "restored" in live_gallery
