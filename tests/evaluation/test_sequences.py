import json
from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner
from footage import DEMO_CLIP
from PIL import Image

import reidkit
from reidkit.cli import main
from reidkit.media.video import Video


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    """Two seconds of the demo clip, and the pipeline's own boxes in it."""
    directory = tmp_path_factory.mktemp("mot") / "walk {1}"
    for part in ("img1", "gt"):
        (directory / part).mkdir(parents=True)
    for frame in islice(Video(DEMO_CLIP), 20):
        Image.fromarray(frame.to_rgb()).save(directory / f"img1/{frame.index + 1:06}.jpg")
    (directory / "seqinfo.ini").write_text("[Sequence]\nimDir=img1\nframeRate=10\nseqLength=20\n")
    run = reidkit.index(directory / "img1", tmp_path_factory.mktemp("run"), save_tracks=True)
    return directory, np.loadtxt(next(run.folder.glob("tracks/*")), delimiter=",")[:, :6]


def score_rows(directory, rows, get_extra_columns):
    (directory / "gt/gt.txt").write_text(
        "".join(",".join(f"{x:g}" for x in (*row, *get_extra_columns(row))) + "\n" for row in rows)
    )
    return json.loads(CliRunner().invoke(main, ["eval", "--data", str(directory.parent), "--json"]).stdout)


def test_reflections_are_ignored(sequence):
    result = score_rows(*sequence, lambda row: (0, 12, 1) if row[1] == 1 else (1, 1, 1))
    assert [result[name] for name in ("HOTA", "IDF1", "MOTA", "frames")] == pytest.approx([100, 100, 100, 20])


def test_missed_person_lowers_mota_and_idf1(sequence):
    directory, rows = sequence
    missed_rows = [[frame, 99, 1, 1, 10, 20] for frame in range(1, 21)]
    result = score_rows(directory, [*rows, *missed_rows], lambda row: (1, -1, -1, -1))
    assert result["MOTA"] == pytest.approx(100 * len(rows) / (len(rows) + 20))
    assert result["IDF1"] == pytest.approx(100 * len(rows) / (len(rows) + 10))
