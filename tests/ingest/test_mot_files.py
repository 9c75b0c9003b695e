"""MOTChallenge files as the tracks of their videos."""

import shutil

import numpy as np
import pytest
from footage import DEMO_GALLERY

import reidkit
from reidkit.errors import ReidkitError, UsageError
from reidkit.ingest.mot_files import find_mot_file, read_mot_file


def test_saved_tracks_give_the_same_names_and_boxes_without_a_detector(videos, reference, tmp_path, monkeypatch):
    monkeypatch.setattr("reidkit.tracking.detector.TiledDetector.detect", None)
    run = reidkit.match(videos, DEMO_GALLERY, tmp_path, tracks=reference.folder / "tracks", save_tracks=True, workers=1)
    expected, actual = ({(row.video, row.track): row.person for row in item.sightings} for item in (reference, run))
    assert all(expected.get(key, person) == person for key, person in actual.items())
    assert len(actual.keys() & expected.keys()) >= 0.7 * len(expected)
    for path in reference.folder.glob("tracks/**/*.txt"):
        rows = np.loadtxt(tmp_path / path.relative_to(reference.folder), delimiter=",")
        assert rows == pytest.approx(np.loadtxt(path, delimiter=","), abs=0.11)


def test_changed_file_is_read_again_and_keeps_its_ids_and_reviews(cli, clip, tmp_path, extracted_names):
    def write_rows(*tracks):
        rows = (f"{frame},{number},{left},200,40,100" for number, left in tracks for frame in range(1, 17))
        (tmp_path / "a.txt").write_text("\n".join(rows))

    write_rows((0, 100), (900, 300))
    assert cli("index", clip, "--out", "run", "--tracks", "a.txt").exit_code == 0
    reidkit.review("run", "a.mp4#900", is_="visitor")
    reidkit.index(clip, "run")
    write_rows((0, 500), (3, 100))
    run = reidkit.index(clip, "run")
    assert len(extracted_names) == 2 and [(sighting.person, sighting.track) for sighting in run.sightings] == [
        ("visitor", 4)
    ]

    (tmp_path / "a.txt").write_text("17,1,1,1,40,100")
    failed_run = reidkit.index(clip, "run")
    assert "frame 17" in failed_run.failures["a.mp4"] and failed_run.sightings == run.sightings
    (tmp_path / "a.txt").unlink()
    assert "a.txt" in reidkit.index(clip, "run").failures["a.mp4"]


def test_unusable_tracks_option_is_refused(videos, reference, tmp_path):
    run = shutil.copytree(reference.folder, tmp_path / "run")
    mot_file = shutil.copy(run / "tracks/a.mp4.txt", tmp_path)
    for tracks, message in ((mot_file, "one video"), (run / "tracks", "inside the run"), ("missing", "no such")):
        with pytest.raises(UsageError, match=message):
            reidkit.index(videos, run, tracks=tracks)


@pytest.mark.parametrize(
    "text",
    [
        "1,7,11,21,10,20,1,-1,-1,-1\n",
        "\ufeffframe,id,x,y,w,h\r\n\r\n1.0, 7.0, 11, 21, 10, 20\r\n",
        "1 7 11 21 10 20 0.9 -1 -1 -1",
        "1,7,11,21,10,20,1,1,0.5\n1,8,1,1,5,5,0,1,1\n1,9,1,1,5,5,1,3,1\n",
    ],
)
def test_variants_of_the_format(tmp_path, text):
    (tmp_path / "a.txt").write_text(text, "utf-8")
    assert read_mot_file(tmp_path / "a.txt") == {0: {7: (10, 20, 20, 40)}}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0,1,1,1,5,5", "frame must be"),
        ("1,-1,1,1,5,5", "detections have none"),
        ("1,1,1,1,5", "expected the numbers"),
        ("2,1,1,nan,5,5", "finite"),
        ("1,1,2,2,5,5", "two boxes"),
    ],
)
def test_invalid_row_is_reported_with_its_line(tmp_path, row, message):
    (tmp_path / "a.txt").write_text(f"1,1,1,1,5,5\n{row}")
    with pytest.raises(ReidkitError, match=f"line 2: .*{message}"):
        read_mot_file(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("video", "expected"),
    [("door/a.mp4", "door/a.mp4.txt"), ("yard/a.mp4", "a.txt"), ("MOT17-02/img1", "MOT17-02.txt")],
)
def test_file_that_shares_most_of_the_path_is_chosen(tmp_path, video, expected):
    (tmp_path / "mot/door").mkdir(parents=True)
    for name in ("door/a.mp4.txt", "a.txt", "MOT17-02.txt"):
        (tmp_path / "mot" / name).touch()
    assert find_mot_file(tmp_path / "mot", tmp_path / video) == tmp_path / "mot" / expected
