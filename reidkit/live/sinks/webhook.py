"""The webhook sink: each event is the body of one POST request."""

import asyncio
import base64
import logging
import ssl
import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace

import httpx

from reidkit import __version__
from reidkit.live.sinks import sink
from reidkit.media.address import Address
from reidkit.store.events import SightingEvent
from reidkit.store.store import Store

REJECTION_STATUSES = frozenset({400, 409, 413, 422})
"""These concern one request's body. Other failures, such as 401, 404 and 429, would apply to every event."""

# httpx logs each request's URL, and a webhook's URL may hold a secret.
_is_webhook_request = ContextVar("reidkit_webhook", default=False)
logging.getLogger("httpx").addFilter(lambda record: not _is_webhook_request.get())


class WebhookSink(sink.Sink):
    """Redirects are not followed: one would turn the POST into a GET, and send the token to another host."""

    def __init__(self, name: str, label: str, address: Address, token: str | None) -> None:
        super().__init__(name, label, address)
        headers = {"Content-Type": "application/json", "User-Agent": f"reidkit/{__version__}"}
        if token or address.login:
            credentials = base64.b64encode(address.login.encode(errors="surrogateescape")).decode()
            headers["Authorization"] = f"Bearer {token}" if token else f"Basic {credentials}"
        # Only the asynchronous client can be cancelled during a response that never ends.
        self._client = httpx.AsyncClient(headers=headers, timeout=None, verify=ssl.create_default_context())
        self._loop = asyncio.new_event_loop()

    def send(self, event: SightingEvent, store: Store) -> None:
        status = self._loop.run_until_complete(self._post_with_timeout(event.to_json()))
        if not 200 <= status < 300:
            error_type = sink.EventRejectedError if status in REJECTION_STATUSES else sink.DeliveryError
            raise error_type(f"the response has status {status}")

    def close(self, store: Store) -> None:
        self._loop.run_until_complete(self._client.aclose())
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    async def _post_with_timeout(self, body: str) -> int:
        request, deadline = asyncio.create_task(self._post(body)), time.monotonic() + sink.TIMEOUT_S
        while not (request.done() or self._aborted.is_set() or time.monotonic() > deadline):
            await asyncio.wait([request], timeout=sink.POLL_INTERVAL_S)
        request.cancel()
        with suppress(asyncio.CancelledError):
            return await request
        limit = "before shutdown" if self._aborted.is_set() else f"within {sink.TIMEOUT_S:g} s"
        raise sink.DeliveryError(f"no complete response {limit}")

    async def _post(self, body: str) -> int:
        _is_webhook_request.set(True)
        try:
            async with self._client.stream("POST", replace(self.address, login="").to_url(), content=body) as response:
                return response.status_code
        except Exception as error:
            raise sink.DeliveryError(sink.describe_error(error)) from None
