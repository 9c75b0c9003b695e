import shutil

import pytest

import reidkit
from reidkit.datasets.layouts import open_dataset
from reidkit.errors import ReidkitError, UsageError
from reidkit.evaluation.ranking import iterate_matches


def test_harvest_gives_a_training_set_and_leaves_sorted_tracks_alone(cli, clip, tmp_path):
    result = reidkit.harvest(clip, "pool", crops=3)
    tracks = sorted(path for path in (tmp_path / "pool").iterdir() if path.is_dir())
    assert len(tracks) == result.tracks >= 3 and all(1 <= len(list(track.iterdir())) <= 3 for track in tracks)
    assert len(open_dataset(f"{tmp_path / 'pool'}:train").train) == result.crops

    shutil.rmtree(tracks[0])
    shutil.copy(clip, clip.with_name("copy.mp4"))
    clip.with_name("empty.mp4").touch()
    second_result = cli("harvest", clip.parent, "--out", "pool")
    assert second_result.exit_code == 1 and "Added 0 crops" in second_result.stdout and not tracks[0].exists()


def test_harvest_refuses_an_unrelated_directory(clip, gallery):
    with pytest.raises(UsageError, match="not a harvest"):
        reidkit.harvest(clip, gallery)


def test_a_newer_harvest_is_refused(clip, tmp_path):
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool/.reidkit-harvest.json").write_text('{"format": 99}')
    with pytest.raises(ReidkitError, match="upgrade reidkit"):
        reidkit.harvest(clip, tmp_path / "pool")


def test_tracks_merged_into_one_directory_are_not_their_own_matches(videos, tmp_path, caplog):
    result = reidkit.harvest(videos, tmp_path / "pool", workers=1)
    with pytest.raises(UsageError, match="no people are set aside"):
        reidkit.evaluate(data=f"{result.folder}:test")
    for number, track in enumerate(sorted(path for path in result.folder.iterdir() if path.is_dir())):
        shutil.copytree(track, tmp_path / f"sorted/{number % 3}", dirs_exist_ok=True)
    merged = open_dataset(f"{tmp_path / 'sorted'}:test")
    assert len(merged.gallery) == result.crops and len(merged.query) == result.tracks
    for query, (matching_rows, _) in zip(merged.query, iterate_matches(merged.query, merged.gallery), strict=True):
        assert query.camera and query.track not in {merged.gallery[row].track for row in matching_rows}
    reidkit.evaluate(data=f"{tmp_path / 'sorted'}:test")
    assert "3 people is too small" in caplog.text


def test_a_run_is_harvested_by_identity_without_decoding(reference, extracted_names, tmp_path):
    run = shutil.copytree(reference.folder, tmp_path / "run")
    result = reidkit.harvest(run, tmp_path / "pool")
    dataset = open_dataset(f"{result.folder}:test")
    assert (
        not extracted_names
        and 3 <= len({sample.person for sample in dataset.gallery}) <= len(reference.identities) < result.tracks
    )
    assert dataset.query and reidkit.harvest(run.rename(tmp_path / "moved"), result.folder).crops == 0


def test_erasure_deletes_harvested_crops_that_have_been_sorted(reference, tmp_path):
    run = shutil.copytree(reference.folder, tmp_path / "run")
    pool = reidkit.harvest(run, tmp_path / "pool").folder
    directory = min(path for path in pool.iterdir() if path.is_dir())
    other_files = {path for path in pool.glob("*/*") if path.parent != directory}
    directory.rename(pool / "sorted")
    reidkit.erase(run, identity=int(directory.name[-5:]))
    assert set(pool.glob("*/*")) == other_files and reidkit.harvest(run, pool).crops == 0
