import shutil
from operator import attrgetter
from unittest.mock import Mock

import pytest
from footage import DEMO_GALLERY, write_demo_excerpt

import reidkit
from reidkit.errors import UsageError
from reidkit.runtime import deferred
from reidkit.store.store import Store


def test_search_equals_match_without_the_video(cli, clip, gallery, person, reference, tmp_path):
    shutil.rmtree(gallery / person)
    reidkit.match(clip, gallery, "run", keep_unknown=True)
    clip.unlink()
    assert person in cli("search", "run", "--gallery", DEMO_GALLERY).stdout
    result = reidkit.search("run", DEMO_GALLERY)
    expected = [sighting for sighting in reference.sightings if sighting.video == "door/a.mp4"]
    get_fields = attrgetter("person", "track", "end_s")
    assert list(map(get_fields, result.sightings)) == list(map(get_fields, expected))
    with Store(result.folder) as store:
        assert store.tracks.get_crops(result.sightings[0].id)

    both = reidkit.search(["run", reference.folder, "run"], DEMO_GALLERY, tmp_path / "both")
    assert len(both.sources) == 4, "the clip is a copy of one of the others"


def test_runs_that_read_different_recordings_at_one_path_are_both_searched(tmp_path):
    for day, start in (("mon", 0), ("tue", 30)):
        write_demo_excerpt(tmp_path / "sd/0001.mp4", start)
        reidkit.index(tmp_path / "sd", tmp_path / day)
    result = reidkit.search([tmp_path / "mon", tmp_path / "tue"], DEMO_GALLERY, tmp_path / "found")
    assert {sighting.video for sighting in result.sightings} == {
        f"{tmp_path / day}: 0001.mp4" for day in ("mon", "tue")
    }


def test_a_run_without_its_strangers_is_refused(clip, tmp_path):
    reidkit.match(clip, DEMO_GALLERY, tmp_path / "run")
    with pytest.raises(UsageError, match="--keep-unknown"):
        reidkit.search(tmp_path / "run", DEMO_GALLERY, tmp_path / "out")


def test_other_embedder_searches_the_stored_crops_and_keeps_existing_vectors(reference, other_embedder, tmp_path):
    run = shutil.copytree(reference.folder, tmp_path / "run")
    result = reidkit.search(run, DEMO_GALLERY, tmp_path / "out", model=other_embedder)
    assert {sighting.person for sighting in result.sightings} == {sighting.person for sighting in reference.sightings}
    with Store(run) as store:
        assert not store.vectors.list_missing(store.get_settings().model_fingerprint)


def test_search_never_overwrites_what_it_searches(reference):
    with pytest.raises(UsageError, match="another --out"):
        reidkit.search(reference.folder, DEMO_GALLERY, reference.folder)


@pytest.mark.parametrize(("max_cpu_images", "expected_devices"), [(1000, ["cpu"]), (10, ["cpu", "auto"])])
def test_auto_device_looks_for_a_gpu_only_for_many_crops(
    reference, other_embedder, tmp_path, monkeypatch, max_cpu_images, expected_devices
):
    monkeypatch.setitem(deferred.MAX_CPU_IMAGES, "embedder", max_cpu_images)
    monkeypatch.setattr(deferred, "open_model", open_model := Mock(wraps=deferred.open_model))
    run = shutil.copytree(reference.folder, tmp_path / "run")
    assert reidkit.search(run, like="b.mkv#1", model=other_embedder).results
    assert [call.args[2] for call in open_model.call_args_list] == expected_devices


def test_explicit_device_is_not_deferred(cli, reference, monkeypatch):
    monkeypatch.setattr("reidkit.runtime.nvidia.find_gpu", lambda: None)
    result = cli("search", reference.folder, "--like", "b.mkv#1", "--device", "cuda")
    assert result.exit_code == 1 and "cannot use the device cuda" in result.stderr
