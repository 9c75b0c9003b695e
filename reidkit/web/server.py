"""Starting the app, alone or in one process with the cameras."""

import logging
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from reidkit.errors import ReidkitError, UsageError
from reidkit.live.run import LiveRun, OnEvent, catch_stop_signals, run_cameras
from reidkit.live.site import read_site
from reidkit.runs.arguments import to_path
from reidkit.runtime.models import check_device
from reidkit.web.app import create_app
from reidkit.web.auth import AuthMiddleware, is_loopback, load_or_create_token
from reidkit.web.dependencies import TEMPLATES
from reidkit.web.services.packs import PackQueue
from reidkit.web.services.workspace import Workspace

log = logging.getLogger(__name__)

DEFAULT_PORT = 8420
SHUTDOWN_TIMEOUT_S = 2


def serve(
    run: str | Path | None = None,
    *,
    config: str | Path | None = None,
    gallery: str | Path | None = None,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    public_url: str | None = None,
    out: str | Path | None = None,
    metrics: int | str | None = None,
    device: str | None = None,
    token: str | None = None,
    on_event: OnEvent = lambda event: None,
    on_ready: Callable[[str], object] = lambda link: print(f"Open {link}", flush=True),
    stop: threading.Event | None = None,
) -> None:
    """Serve the app for a `run`, or run the cameras of `config` with it, until `stop` is set or a signal arrives.

    `device` runs the models for searches and re-embedding; it defaults to `config`'s, or else to "auto". `token`
    defaults to REIDKIT_TOKEN, or else to one that is generated for the run. `on_ready` receives the app's link.
    """
    if (run is None) == (config is None) or (run is not None and (out or metrics)):
        raise UsageError("give either a RUN, or --config FILE; --out and --metrics go with --config")
    if public_url and not re.fullmatch(r"https?://[\w.\[\]:-]+/?", public_url):
        raise UsageError("--public-url is a scheme and a host with no path, as in https://cameras.example.com")
    user_token = (token or os.environ.get("REIDKIT_TOKEN", "")).strip()
    if not re.fullmatch(r"[!-~]*", user_token):
        raise UsageError("the token must be ASCII, without spaces")

    @contextmanager
    def serve_workspace(workspace: Workspace) -> Iterator[None]:
        with _listen(host, port) as listener, workspace, PackQueue(workspace) as packs:
            app_token = user_token or load_or_create_token(workspace.get_settings().run_id)
            bound_port, render_login = listener.getsockname()[1], TEMPLATES.get_template("login.html").render
            app = AuthMiddleware(create_app(workspace, packs), app_token, host, bound_port, public_url, render_login)
            with _run_server(app, listener):
                base_url = (public_url or _format_url(host, bound_port)).rstrip("/")
                # The user's own token is not printed, since standard output may be logged.
                on_ready(f"{base_url}/" if user_token else f"{base_url}/?token={app_token}")
                yield

    if not is_loopback(host) and urlsplit(public_url or "").scheme != "https":
        log.warning("other machines can reach the app, and nothing is encrypted; put it behind TLS")
    if config is not None:
        site = read_site([], Path(config), gallery=gallery, out=out, metrics=metrics, device=device)

        def serve_live_run(live: LiveRun) -> AbstractContextManager[None]:
            return serve_workspace(Workspace(live.directory, site.gallery, site.device, live))

        run_cameras(site, Path(config), on_event, stop, serve_live_run)
        return
    workspace = Workspace(Path(run or ""), to_path(gallery), check_device(device or "auto"))
    with catch_stop_signals() as signals, serve_workspace(workspace):
        while not (signals or (stop and stop.is_set())):
            time.sleep(0.1)


def _format_url(host: str, port: int) -> str:
    url_host = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{url_host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        error_number = getattr(error, "errno", None) or 0
        error_message = os.strerror(error_number) if error_number > 0 else "no such address"
        raise ReidkitError(
            f"cannot listen on {host}:{port}: {error_message}; choose another --port or --host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _run_server(app: AuthMiddleware, listener: socket.socket) -> Iterator[None]:
    """There is no access log, since URLs contain names and the token."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="reidkit-web", daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise ReidkitError("the web server failed to start")
            time.sleep(0.01)
        yield
    finally:
        server.should_exit = True
        thread.join()
