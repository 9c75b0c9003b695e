"""For any worker count, and after any process is killed, the results equal those of an uninterrupted run."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from footage import DEMO_GALLERY
from processes import find_processes, map_live_processes, wait_for_exit, wait_while_running

import reidkit


def build_command(videos, directory, *arguments):
    options = ["--gallery", DEMO_GALLERY, "--out", directory, "--keep-unknown", "--save-tracks"]
    return [sys.executable, "-m", "reidkit", "match", videos, *options, *arguments]


def count_checkpoints(directory):
    return len(list(directory.glob(".reidkit-work/[!.]*")))


def test_a_killed_run_resumes(videos, tmp_path, same_as_reference):
    with subprocess.Popen(build_command(videos, tmp_path, "--workers", "2")) as process:
        parent = psutil.Process(process.pid)
        workers = wait_while_running(lambda: len(children := parent.children()) == 2 and children, process)
        wait_while_running(lambda: count_checkpoints(tmp_path), process)
        process.kill()
    finished_count = count_checkpoints(tmp_path)
    rerun = subprocess.run(
        build_command(videos, tmp_path, "--workers", "1"), capture_output=True, text=True, check=True
    )
    assert f"Skipping {finished_count} video(s)" in rerun.stderr and same_as_reference(tmp_path)
    assert set(map_live_processes(workers, psutil.Process.status)) <= {psutil.STATUS_ZOMBIE}
    assert all(path.name.startswith(".reidkit-lock") for path in tmp_path.glob(".*"))


def find_reading_workers(parent, videos):
    def is_reading(worker):
        return any(file.path.startswith(str(videos)) for file in worker.open_files()) and worker

    return list(filter(None, map_live_processes(find_processes(parent, "run_jobs"), is_reading)))


@pytest.mark.parametrize("server", ["", "cpu"])
def test_a_killed_worker_loses_nothing(videos, tmp_path, monkeypatch, request, server):
    same_as_reference = request.getfixturevalue("same_as_server_reference" if server else "same_as_reference")
    monkeypatch.setenv("REIDKIT_INFERENCE_SERVER", server)
    with subprocess.Popen(build_command(videos, tmp_path, "--workers", "2")) as process:
        assert map_live_processes(
            wait_while_running(lambda: find_reading_workers(process, videos), process), psutil.Process.kill
        )
    assert process.returncode == 0 and same_as_reference(tmp_path)


def test_a_killed_server_loses_nothing(videos, tmp_path, monkeypatch, same_as_server_reference):
    monkeypatch.setenv("REIDKIT_INFERENCE_SERVER", "cpu")
    with subprocess.Popen(
        build_command(videos, tmp_path, "--workers", "2"), stderr=subprocess.PIPE, text=True
    ) as process:
        wait_while_running(lambda: find_reading_workers(process, videos), process)
        [server] = find_processes(process, "run_server")
        server.kill()
        [new_server] = wait_while_running(lambda: set(find_processes(process, "run_server")) - {server}, process)
        assert "the inference server has stopped" in process.communicate()[1]
    assert process.returncode == 0 and same_as_server_reference(tmp_path)
    wait_for_exit([new_server])


def test_a_killed_run_leaves_no_process_and_no_shared_memory(videos, tmp_path, monkeypatch):
    monkeypatch.setenv("REIDKIT_INFERENCE_SERVER", "cpu")
    with subprocess.Popen(build_command(videos, tmp_path, "--workers", "2")) as process:
        wait_while_running(lambda: find_reading_workers(process, videos), process)
        descendants, [server] = psutil.Process(process.pid).children(True), find_processes(process, "run_server")
        mappings = [line for line in Path(f"/proc/{server.pid}/maps").read_text().splitlines() if "/dev/shm/" in line]
        process.kill()
    assert mappings and all(line.endswith("(deleted)") for line in mappings)
    wait_for_exit(descendants)


@pytest.mark.parametrize("worker_count", [1, 2, 4])
def test_the_server_gives_the_same_tracks(videos, tmp_path, monkeypatch, same_as_server_reference, worker_count):
    monkeypatch.setenv("REIDKIT_INFERENCE_SERVER", "cpu")
    children = set(psutil.Process().children())
    reidkit.match(videos, DEMO_GALLERY, tmp_path, save_tracks=True, workers=worker_count)
    assert same_as_server_reference(tmp_path) and set(psutil.Process().children()) <= children
