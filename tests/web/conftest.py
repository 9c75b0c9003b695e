import shutil
from contextlib import ExitStack, closing
from datetime import datetime, timedelta

import httpx
import pytest
from footage import DEMO_GALLERY, write_demo_excerpt
from live_rig import MEDIAMTX_INSTALL_HINT, PASSWORD, RtspServer, find_free_port, require_program, write_camera_clip
from playwright.sync_api import expect, sync_playwright
from web.helpers import PERSON, TOKEN, serve_on_thread

import reidkit
from reidkit.matching.matcher import Match
from reidkit.store.directory import claim_run
from reidkit.store.rows import Source
from reidkit.store.store import Store


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A run on two cameras' files, one of them in a format that no browser plays. Tests must not modify it."""

    def use_full_range(stream):
        stream.codec_context.pix_fmt = "yuvj420p"

    directory = tmp_path_factory.mktemp("site")
    write_demo_excerpt(directory / "videos/door.mp4", 0, 30)
    write_demo_excerpt(directory / "videos/yard.avi", 30, 30, codec="mjpeg", prepare=use_full_range)
    options = {"keep_unknown": True, "camera": ["door=door.mp4", "yard=yard.avi"], "workers": 1}
    return reidkit.match(directory / "videos", DEMO_GALLERY, directory / "run", **options)


@pytest.fixture
def gallery(tmp_path):
    return shutil.copytree(DEMO_GALLERY, tmp_path / "people")


@pytest.fixture
def run(original, gallery, tmp_path):
    """A copy of `original` whose gallery is `gallery`."""
    with Store(shutil.copytree(original.folder, tmp_path / "run")) as store, store.transaction():
        store.put_settings(gallery=str(gallery))
    return tmp_path / "run"


@pytest.fixture
def add_live_sighting(original):
    """A function that stores a sighting of PERSON that ended `age_s` ago in a live run, and returns its track id."""

    def add_live_sighting(directory, age_s=0, **settings):
        with Store(original.folder) as store:
            track = store.tracks.get(original.sightings[0].id)
        start = datetime.now().astimezone() - timedelta(seconds=age_s + track.end)
        with claim_run(directory, "live") as store, store.transaction():
            store.put_settings(**settings)
            store.sources.put(source := Source(f"camera-{age_s}", None, "live", start=start))
            return store.tracks.put(source, track, "model", Match("named", PERSON, 0.9, 1e-4))

    return add_live_sighting


@pytest.fixture
def start_app():
    """A function that calls `reidkit.serve` on a thread, and returns an HTTP client that sends the token."""
    with ExitStack() as stack:

        def start_app(*arguments, **options):
            link = stack.enter_context(serve_on_thread(*arguments, port=0, token=TOKEN, **options))
            headers = {"Authorization": f"Bearer {TOKEN}"}
            return stack.enter_context(httpx.Client(base_url=link, headers=headers, timeout=60))

        yield start_app


@pytest.fixture
def app(start_app, run):
    return start_app(run)


@pytest.fixture
def site_path(gallery, tmp_path, monkeypatch):
    """A site file with one camera, `door`, on a real RTSP server."""
    require_program("mediamtx", MEDIAMTX_INSTALL_HINT)
    monkeypatch.setenv("CAMERA_PASSWORD", PASSWORD)
    with closing(RtspServer(tmp_path)) as server:
        server.publish("door", write_camera_clip(tmp_path / "clip.ts", frames=60))
        camera = f"  door: {server.get_url('door', '${CAMERA_PASSWORD}')}  # the front\n"
        (tmp_path / "site.yaml").write_text(f"# Our site\ngallery: people\nout: live\nclips: true\ncameras:\n{camera}")
        yield tmp_path / "site.yaml"


@pytest.fixture
def offline_site_path(gallery, tmp_path):
    """A site file whose camera never connects."""
    (path := tmp_path / "site.yaml").write_text(
        f"gallery: people\nout: live\ncameras:\n  door: rtsp://127.0.0.1:{find_free_port()}/\n"
    )
    return path


@pytest.fixture(scope="module")
def playwright():
    """While this is open, its event loop runs on the main thread, where no other test can then run one."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def chromium(playwright):
    path = require_program("chromium", "apt install chromium")
    return playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture(scope="module")
def firefox(playwright):
    """The channel `moz-firefox` drives an unmodified Firefox, through WebDriver BiDi."""
    path = shutil.which("firefox") or require_program("firefox-esr", "apt install firefox-esr")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=path)


@pytest.fixture(params=["chromium", "firefox"])
def browser(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def open_page(browser):
    """A function that opens an app's page. A script error, an alert or a request to another origin fails the test."""
    context, errors = browser.new_context(), []

    def open_page(client, path="/", is_logged_in=True):
        def check_request(request):
            if not request.url.startswith((base_url, "data:", "blob:")):
                errors.append(request.url)

        page, base_url = context.new_page(), str(client.base_url).rstrip("/")
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
        page.on("request", check_request)
        if is_logged_in:
            context.request.get(f"{base_url}/?token={TOKEN}", max_redirects=0)
        page.goto(base_url + path)
        return page

    yield open_page
    context.close()
    assert not errors
