"""Helpers for the tests of live streams."""

import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager

import pytest

from reidkit.media.stream import Stream, StreamOptions, parse_camera_address


@contextmanager
def receive_stream(url, **options):
    stop = threading.Event()
    stream = Stream("door", parse_camera_address(url), stop, StreamOptions(**options))
    (thread := threading.Thread(target=stream.receive)).start()
    try:
        yield stream
    finally:
        stop.set()
        thread.join()


def create_tls_context(directory):
    """A server's context, with a self-signed certificate for 127.0.0.1 in `directory`/certificate.pem."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=localhost"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=directory, capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "certificate.pem", directory / "key.pem")
    return context
