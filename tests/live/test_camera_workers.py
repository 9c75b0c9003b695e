"""Cameras in worker processes, against a real RTSP server."""

import pytest
from live_rig import wait_until
from processes import find_processes, wait_for_exit


@pytest.mark.parametrize("function_name", ["run_camera_group", "run_server"])
def test_a_run_survives_the_death_of_its_workers_or_its_server(
    server, clip, start_live_run, monkeypatch, function_name
):
    monkeypatch.setenv("REIDKIT_INFERENCE_SERVER", "cpu")
    server.publish("door", clip)
    watcher = start_live_run(cameras={"door": server.get_url("door"), "yard": server.get_url("door")}, workers=2)
    wait_until(
        lambda: watcher.list_events("opened", camera="door") and watcher.list_events("opened", camera="yard"),
        "sightings",
    )
    assert len(find_processes(watcher.process, "run_camera_group")) == 2
    killed = find_processes(watcher.process, function_name)
    for process in killed:
        process.kill()
    wait_until(
        lambda: len(set(find_processes(watcher.process, function_name)) - set(killed)) == len(killed), "restarts"
    )
    opened_count = len(watcher.list_events("opened"))
    wait_until(lambda: len(watcher.list_events("opened")) > opened_count, "another sighting")
    descendants = find_processes(watcher.process, "reidkit")
    assert watcher.stop() == 0
    wait_for_exit(descendants)

    opened_ids = [event["id"] for event in watcher.list_events("opened")]
    ended_ids = [event["id"] for event in watcher.list_events("closed") + watcher.list_events("retracted")]
    assert sorted(opened_ids) == sorted(ended_ids)
    assert len({event["id"] for event in watcher.list_events("closed")}) == len(watcher.list_events("closed"))
