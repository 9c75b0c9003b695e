"""A real two-node Ray cluster, confined to 127.0.0.1."""

import os
import socket
import subprocess
import sys
from itertools import chain

import psutil
import pytest
from footage import DEMO_GALLERY
from processes import find_processes, list_process_tree, map_live_processes, wait_while_running

# Ray reads these as it is imported. The second keeps it on loopback, where it would look for a public address.
LOOPBACK_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
NODE = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20}


@pytest.fixture(autouse=True)
def loopback_environment(monkeypatch):
    for key, value in LOOPBACK_ENVIRONMENT.items():
        monkeypatch.setenv(key, value)
    if not os.environ.get("CI"):
        pytest.importorskip("ray", reason="needs Ray: pip install '.[cluster]'")


@pytest.fixture
def cluster(monkeypatch):
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with usage reports off, this server asks cloud metadata addresses where it is running.
    monkeypatch.setattr(Node, "start_api_server", lambda *_, **__: None)
    health_checks = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 500,
        "health_check_failure_threshold": 3,
    }
    # The head has no core to offer, so that the files are sure to go to the node that will be killed.
    nodes = Cluster(
        True, head_node_args=NODE | {"num_cpus": 0, "include_dashboard": False, "_system_config": health_checks}
    )
    try:
        yield nodes, nodes.add_node(**NODE)
    finally:
        nodes.shutdown()


def is_reading(raylet, videos):
    open_files = map_live_processes(list_process_tree(raylet), psutil.Process.open_files)
    return any(file.path.startswith(str(videos)) for files in open_files for file in files)


def test_a_cluster_that_loses_a_node_gives_the_same_results(
    cluster, videos, tmp_path, monkeypatch, same_as_server_reference
):
    monkeypatch.setenv("REIDKIT_INFERENCE_SERVER", "cpu")
    nodes, worker_node = cluster
    raylet = psutil.Process(worker_node.all_processes["raylet"][0].process.pid)
    options = ["--gallery", DEMO_GALLERY, "--out", tmp_path, "--save-tracks", "--ray", nodes.address]
    with subprocess.Popen([sys.executable, "-m", "reidkit", "match", videos, *options]) as driver:
        try:
            wait_while_running(lambda: is_reading(raylet, videos), driver)
            assert len(find_processes(raylet, "run_server")) == 1
            map_live_processes(list_process_tree(raylet), psutil.Process.kill)
            nodes.add_node(**NODE, wait=False)
            sockets = map_live_processes(psutil.Process().children(recursive=True), psutil.Process.net_connections)
            assert driver.wait(120) == 0
        finally:
            driver.kill()
    assert same_as_server_reference(tmp_path)
    hosts = {
        end.ip.removeprefix("::ffff:")
        for connection in chain(*sockets)
        for end in (connection.laddr, connection.raddr)
        if end
    }
    assert hosts - {"::1"} == {"127.0.0.1"}


def test_a_cluster_that_is_down_is_reported_at_once(cli, clip):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = cli("match", clip, "--gallery", DEMO_GALLERY, "--ray", f"127.0.0.1:{unused.getsockname()[1]}")
    assert result.exit_code == 1 and "cannot reach a Ray cluster" in result.stderr


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([{"CPU": 8}], 0),
        ([{"CPU": 12, "GPU": 2}, {"CPU": 64}], 0.1666),
        ([{"CPU": 1, "GPU": 4}, {"CPU": 16, "GPU": 1}], 0.0625),
    ],
)
def test_every_core_of_a_gpu_node_can_run_a_task(nodes, expected):
    from reidkit.ingest.cluster import compute_gpu_fraction

    assert compute_gpu_fraction(nodes) == expected
