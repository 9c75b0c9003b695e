"""Downloading HLS playlists and segments for FFmpeg's demuxer.

FFmpeg applies `tls_verify` and `ca_file` to the first playlist only, so every request is made here instead.
"""

import base64
import io
import logging
import re
import ssl
import threading
from contextvars import ContextVar
from dataclasses import replace
from urllib.parse import urljoin

import av
import httpx

from reidkit.errors import LoginError, ReidkitError
from reidkit.media.address import Address, is_playlist_url
from reidkit.media.container import open_container

PLAYLIST_SIGNATURE = b"#EXTM3U"
MAX_RESOURCE_BYTES = 256 * 2**20
_PLAYLIST_URI = re.compile(r'^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]+', re.MULTILINE)

# httpx logs each request's URL, and a camera's may hold a secret.
_is_downloading = ContextVar("reidkit_hls", default=False)
logging.getLogger("httpx").addFilter(lambda record: not _is_downloading.get())


class HlsClient:
    """One connection's HTTP client. It raises `ReidkitError` and `OSError`, and neither quotes a URL."""

    def __init__(self, address: Address, verify_tls: bool, timeout_s: float, stop: threading.Event) -> None:
        self.url = replace(address, login="").to_url()
        self._login, self._timeout_s, self._stop = address.login, timeout_s, stop
        self._auth: httpx.Auth | None = None
        verify = verify_tls and ssl.create_default_context()
        self._client = httpx.Client(verify=verify, timeout=timeout_s, follow_redirects=True)

    def close(self) -> None:
        self._client.close()

    def is_playlist(self) -> bool:
        """Whether `url` gives a playlist. Only the start of the response is read."""
        return self._download(self.url, {}, len(PLAYLIST_SIGNATURE))[1].startswith(PLAYLIST_SIGNATURE)

    def open_playlist(self, options: dict[str, str]) -> av.container.InputContainer:
        options = options | {"http_persistent": "0", "http_multiple": "0"}  # both assume FFmpeg's own HTTP client
        return open_container(
            self.url, format="hls", container_options=options, timeout=self._timeout_s, io_open=self._open_resource
        )

    def _open_resource(self, url: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        """`options` holds FFmpeg's byte range of a segment, and the key of one whose URL starts with `crypto+`."""
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        response, content = self._download(url.removeprefix("crypto+"), headers, MAX_RESOURCE_BYTES + 1)
        if len(content) > MAX_RESOURCE_BYTES:
            raise ReidkitError(f"an HLS playlist or segment exceeds {MAX_RESOURCE_BYTES >> 20} MiB")
        if response.is_error:  # a segment that has expired, which the demuxer skips if it is empty
            return io.BytesIO()
        if headers and response.status_code != httpx.codes.PARTIAL_CONTENT:
            content = content[int(options.get("offset", 0)) : int(options["end_offset"])]
        if url.startswith("crypto+"):
            content = _decrypt_segment(content, options["key"], options["iv"])
        elif content.startswith(PLAYLIST_SIGNATURE):
            content = _resolve_uris(content, str(response.url))
        return io.BytesIO(content)

    def _download(self, url: str, headers: dict[str, str], max_bytes: int) -> tuple[httpx.Response, bytes]:
        token = _is_downloading.set(True)
        try:
            response, content = self._send_request(url, headers, max_bytes)
            if response.status_code == httpx.codes.UNAUTHORIZED and self._login and not self._auth:
                is_digest = "digest" in response.headers.get("WWW-Authenticate", "").lower()
                user, _, password = self._login.encode(errors="surrogateescape").partition(b":")
                self._auth = (httpx.DigestAuth if is_digest else httpx.BasicAuth)(user, password)
                response, content = self._send_request(url, headers, max_bytes)
        except httpx.TimeoutException:
            raise TimeoutError from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _find_os_error(error) or ReidkitError(f"an HLS request failed ({type(error).__name__})") from None
        finally:
            _is_downloading.reset(token)
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise LoginError("the server refuses the user name or password")
        if response.is_error and (url == self.url or is_playlist_url(url)):
            raise ReidkitError(f"the server answers the HLS playlist request with status {response.status_code}")
        return response, content

    def _send_request(self, url: str, headers: dict[str, str], max_bytes: int) -> tuple[httpx.Response, bytes]:
        """The login goes only to the camera's own origin, whichever hosts its playlist names."""
        auth = self._auth if _get_origin(url) == _get_origin(self.url) else None
        content = bytearray()
        with self._client.stream("GET", url, headers=headers, auth=auth) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) >= max_bytes or self._stop.is_set():
                    break
        return response, bytes(content)


def _get_origin(url: str) -> tuple[str, str, int | None]:
    parsed_url = httpx.URL(url)
    return parsed_url.scheme, parsed_url.host, parsed_url.port


def _find_os_error(error: BaseException | None) -> OSError | None:
    """The socket or TLS error behind one of httpx's."""
    if error is None or isinstance(error, OSError):
        return error
    return _find_os_error(error.__cause__ or error.__context__)


def _resolve_uris(playlist: bytes, base_url: str) -> bytes:
    """Make each URI absolute, since the demuxer does not learn where a redirect has led."""
    text = playlist.decode(errors="replace")
    return _PLAYLIST_URI.sub(lambda match: urljoin(base_url, match[0]), text).encode()


def _decrypt_segment(content: bytes, key: str, initialization_vector: str) -> bytes:
    """AES-128 through FFmpeg's `crypto` protocol. Its demuxer `data` returns the bytes unparsed."""
    url = f"crypto:data:application/octet-stream;base64,{base64.b64encode(content).decode()}"
    with open_container(url, format="data", container_options={"key": key, "iv": initialization_vector}) as container:
        return b"".join(bytes(packet) for packet in container.demux())
