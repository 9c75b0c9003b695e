"""An unusual file or setting loses no results, and causes no traceback."""

import os
import resource
import shutil
import subprocess
import sys

import pytest
from footage import DEMO_GALLERY, write_demo_excerpt

import reidkit
from reidkit.media.video import Video


@pytest.mark.parametrize("pause_s", [9 * 3600, 10**11])
def test_timestamp_gap_keeps_sightings_and_report(tmp_path, pause_s):
    write_demo_excerpt(tmp_path / "in/a.mkv", ticks=[*range(15), *range(10 * pause_s, 10 * pause_s + 5)])
    options = {"save_video": True, "save_tracks": True, "start_time": "2025-03-01 12:00:00"}
    run = reidkit.match(tmp_path / "in", DEMO_GALLERY, tmp_path / "run", **options)
    assert run.sightings and not run.failures and run.report.exists()
    assert len(list(Video(run.folder / "annotated/a.mkv.mp4"))) == 20


def test_file_name_of_maximum_length(clip, tmp_path):
    clip.rename(clip.with_name("监" * 83 + "12.mp4"))
    run = reidkit.match(clip.parent, DEMO_GALLERY, tmp_path / "run", save_tracks=True, save_video=True)
    assert run.sightings and not run.failures and len(list(run.folder.glob("*/监*"))) == 2


def test_files_take_ignore_zones(cli, clip):
    assert cli("match", clip, "--gallery", DEMO_GALLERY, "--out", "run", "--ignore", "0,0,1,1").exit_code == 0
    assert len((clip.parents[1] / "run/sightings.csv").read_text().splitlines()) == 1


@pytest.mark.parametrize("start", ["0001-01-01T00:00:00", "9999-12-31T23:59:59"])
def test_out_of_range_start_time_is_refused(cli, clip, start):
    result = cli("match", clip, "--gallery", DEMO_GALLERY, "--start-time", start)
    assert result.exit_code == 2 and "start time" in result.stderr


@pytest.mark.parametrize("max_file_size", [0, 20_000, 400_000])
def test_full_disk_is_reported_and_the_run_resumes(clip, tmp_path, max_file_size):
    command = [sys.executable, "-m", "reidkit", "match", clip, "--gallery", DEMO_GALLERY, "--out", tmp_path / "run"]
    result = subprocess.run(
        command,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "error: " in result.stderr and "Traceback" not in result.stderr
    assert reidkit.match(clip, DEMO_GALLERY, tmp_path / "run").sightings


@pytest.mark.parametrize(
    ("gallery", "expected_message"),
    [("~nobody-at-all/people", "home directory"), ("people\n  rtsp://admin:s3cr3t@door/1", "next line")],
)
def test_site_file_error_omits_the_password(cli, tmp_path, gallery, expected_message):
    shutil.copytree(DEMO_GALLERY, "people")
    (tmp_path / "site.yaml").write_text(f"cameras:\n  door: rtsp://127.0.0.1:1/\ngallery: {gallery}\n")
    result = cli("match", "--config", "site.yaml")
    assert result.exit_code == 2 and expected_message in result.stderr and "s3cr3t" not in result.output


def test_url_given_as_a_path_is_redacted(cli, clip):
    for option in ("--gallery", "--model", "--fps"):
        result = cli("match", clip, "--gallery", DEMO_GALLERY, option, "rtsp://admin:s3cr3t@door/1")
        assert result.exit_code == 2 and "s3cr3t" not in result.output
