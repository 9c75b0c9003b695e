import json
import shutil
import signal
from contextlib import ExitStack, closing

import pytest
from footage import DEMO_GALLERY
from live_rig import MEDIAMTX_INSTALL_HINT, LiveRunProcess, RtspServer, WebServer, require_program, write_camera_clip

from reidkit.store.directory import claim_run


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Six seconds in which brown-jacket is clearly visible, with three strangers."""
    return write_camera_clip(tmp_path_factory.mktemp("clips") / "clip.ts", frames=60)


@pytest.fixture
def gallery(tmp_path):
    return shutil.copytree(DEMO_GALLERY, tmp_path / "people")


@pytest.fixture
def server(tmp_path):
    require_program("mediamtx", MEDIAMTX_INSTALL_HINT)
    with closing(RtspServer(tmp_path)) as server:
        yield server


@pytest.fixture
def receiver():
    with closing(WebServer()) as receiver:
        yield receiver


@pytest.fixture
def open_store(tmp_path):
    """A function that creates an empty live run at a path relative to `tmp_path`, and returns its store."""
    with ExitStack() as stack:

        def open_store(name):
            store = stack.enter_context(claim_run(tmp_path / name, "live"))
            with store.transaction():
                store.put_settings(model_fingerprint="model", keep_days=30)
            return store

        yield open_store


@pytest.fixture
def store(open_store):
    return open_store("run")


@pytest.fixture
def start_live_run(tmp_path, gallery):
    """A function that starts `reidkit match` on a site file with the given settings. The run directory is `run`."""
    processes = []

    def start_live_run(**settings):
        (tmp_path / "site.yaml").write_text(json.dumps({"gallery": gallery.name, "out": "run"} | settings))
        processes.append(LiveRunProcess("--config", tmp_path / "site.yaml"))
        return processes[-1]

    yield start_live_run
    for process in processes:
        process.stop(signal.SIGKILL)
