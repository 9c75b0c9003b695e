"""Access control: the token, the Host header, cross-site requests, and the size of request bodies."""

import hashlib
import hmac
import ipaddress
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reidkit.files import compute_fingerprint, get_cache_directory, write_atomically

MAX_UPLOAD_BYTES, MAX_JSON_BYTES = 20_000_000, 100_000
UPLOAD_PATH, LOGIN_PATH = "/api/uploads", "/login"
COOKIE_MAX_AGE_S = 30 * 86_400
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; media-src 'self' blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def load_or_create_token(run_id: str) -> str:
    """Return the run's generated token. It is kept outside the run directory, which may be copied or shared."""
    path: Path = get_cache_directory() / "tokens" / compute_fingerprint(run_id)
    with suppress(OSError, UnicodeError):
        if token := path.read_text("ascii").strip():
            return token
    token = secrets.token_urlsafe(24)
    with suppress(OSError), write_atomically(path) as partial:  # with a read-only cache, it lasts for this process
        partial.touch(0o600)
        partial.write_text(token)
    return token


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_ip_address(host) and ipaddress.ip_address(host).is_loopback)


def _is_ip_address(host: str) -> bool:
    try:
        return ipaddress.ip_address(host) is not None
    except ValueError:
        return False


def _parse_hostname(netloc: str) -> str:
    try:
        url = urlsplit(f"//{netloc}")
        return (url.hostname or "") if url.netloc == netloc and "@" not in netloc and url.port != 0 else ""
    except ValueError:
        return ""


def _get_return_url(request: Request) -> str:
    """Return the page to show after a login: a path on this site, without any token."""
    if request.scope["path"] == LOGIN_PATH:
        path, _, query = request.query_params.get("next", "/").partition("?")
    else:
        path = request.scope["path"]
        query = urlencode([(name, value) for name, value in request.query_params.multi_items() if name != "token"])
    return "/" + quote(path.lstrip("/"), "/%") + (f"?{query}" if query else "")


class AuthMiddleware:
    """Programs send the token as a bearer. A browser presents it once, in a link or a form, and receives a cookie."""

    def __init__(
        self, app: ASGIApp, token: str, host: str, port: int, public_url: str | None, render_login: Callable[..., str]
    ) -> None:
        self._app, self._token, self._render_login = app, token, render_login
        # Browsers send a host's cookies to all of its ports, so the cookie is not the token itself.
        self._cookie_name = f"reidkit-{port}"
        self._cookie_value = hmac.new(token.encode(), b"cookie", hashlib.sha256).hexdigest()
        self._public_url, self._is_local = urlsplit(public_url or ""), is_loopback(host)
        machine_names = [] if self._is_local else [socket.gethostname().lower() + suffix for suffix in ("", ".local")]
        self._allowed_hosts = {host.lower(), self._public_url.hostname or "localhost", *machine_names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                (headers := MutableHeaders(scope=message)).update(SECURITY_HEADERS)
                headers.setdefault("Cache-Control", "no-store")  # an erased person must not remain in a browser
            await send(message)

        max_bytes, received_bytes = MAX_UPLOAD_BYTES if scope["path"] == UPLOAD_PATH else MAX_JSON_BYTES, 0
        size_error = f"the request body must be at most {max_bytes / 1e6:g} MB"

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            if (received_bytes := received_bytes + len(message.get("body", b""))) > max_bytes:
                raise HTTPException(413, size_error, {"Connection": "close"})
            return message

        request = Request(scope, receive_within_limit)
        response = self._check_origin(request)
        if not response and (request.method, scope["path"]) == ("POST", LOGIN_PATH):
            try:
                form = parse_qs((await request.body()).decode(errors="replace"))
                response = self._log_in(request, form.get("token", [""])[0])
            except HTTPException:
                response = _create_error_response(413, size_error)
        response = response or self._check_credentials(request)
        if not response and int(request.headers.get("content-length", 0)) > max_bytes:
            response = _create_error_response(413, size_error)
        await (response or self._app)(scope, receive_within_limit, send_with_headers)

    def _check_origin(self, request: Request) -> Response | None:
        headers = request.headers
        host = _parse_hostname(headers.get("host", ""))
        # DNS rebinding can point another site's name at this machine, but cannot forge an IP address.
        if not (host in self._allowed_hosts or is_loopback(host) or (_is_ip_address(host) and not self._is_local)):
            return _create_error_response(400, "the app does not serve this host name; see --public-url")
        allowed_origins = {headers["host"].lower(), self._public_url.netloc.lower()} - {""}
        is_cross_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if "origin" in headers:
            is_cross_site = is_cross_site or headers["origin"].lower().partition("://")[2] not in allowed_origins
        is_navigation = request.method in ("GET", "HEAD") and headers.get("sec-fetch-dest") == "document"
        if is_cross_site and not is_navigation:
            return _create_error_response(403, "requests from other sites are refused")
        return None

    def _check_credentials(self, request: Request) -> Response | None:
        headers, is_read = request.headers, request.method in ("GET", "HEAD")
        accepts_html = is_read and "text/html" in headers.get("accept", "")
        link_token = request.query_params.get("token") if is_read else None
        if link_token is not None and (accepts_html or _is_equal(link_token, self._token)):
            return self._log_in(request, link_token)
        scheme, _, bearer_token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_equal(bearer_token, self._token):
            return None
        if _is_equal(request.cookies.get(self._cookie_name, ""), self._cookie_value):
            if request.scope["path"] == LOGIN_PATH:
                return RedirectResponse(_get_return_url(request), 303)
            if is_read or "origin" in headers:
                return None
            return _create_error_response(403, "a change needs an Origin header, or the token")
        response = _create_error_response(401, "send the token as 'Authorization: Bearer'")
        if accepts_html:
            action = f"{LOGIN_PATH}?{urlencode({'next': _get_return_url(request)})}"
            response = HTMLResponse(self._render_login(action=action, has_failed="failed" in request.query_params), 401)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _log_in(self, request: Request, token: str) -> Response:
        """Redirect in either case, so that no token stays in the address bar."""
        if not _is_equal(token, self._token):
            return RedirectResponse(f"{LOGIN_PATH}?{urlencode({'next': _get_return_url(request), 'failed': 1})}", 303)
        response = RedirectResponse(_get_return_url(request), 303)
        is_https = self._public_url.scheme == "https" and not is_loopback(_parse_hostname(request.headers["host"]))
        response.set_cookie(
            self._cookie_name, self._cookie_value, COOKIE_MAX_AGE_S, httponly=True, samesite="lax", secure=is_https
        )
        return response


def _is_equal(actual: str, expected: str) -> bool:
    return hmac.compare_digest(actual.strip().encode(errors="replace"), expected.encode())


def _create_error_response(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail, "code": None}, status)
