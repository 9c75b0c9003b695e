"""The delivery loop of every sink: read the next event, send it, and retry until it is accepted or rejected."""

import logging
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from reidkit.media.address import Address
from reidkit.store.database import StoreError
from reidkit.store.events import SightingEvent
from reidkit.store.outbox import get_sink_kind
from reidkit.store.store import Store

log = logging.getLogger(__name__)

TIMEOUT_S = 10.0
POLL_INTERVAL_S = 0.1
MIN_BACKOFF_S, MAX_BACKOFF_S = 0.5, 10.0
MAX_REJECTIONS = 3
"""An event that is rejected this many times is skipped."""


class DeliveryError(Exception):
    """A failure of the receiver or the network. The message contains no part of the address, and no person's name."""


class EventRejectedError(DeliveryError):
    """The receiver refuses the content of one event, and may accept others."""


class Sink(ABC):
    def __init__(self, name: str, label: str, address: Address) -> None:
        """`name` is the key of the sink's cursor in the outbox, and `label` is its key in the health report."""
        self.name, self.label, self.address, self.kind = name, label, address, get_sink_kind(name)
        self.problem = ""
        """Why events cannot be delivered."""
        self.warning = ""
        """A fault that does not block events."""
        self.pending_count = self.failure_count = self.rejected_count = 0
        self._aborted = threading.Event()
        self._cursor: int | None = None
        self._rejections = 0, 0
        """An outbox row id, and how many times its event has been rejected."""

    @abstractmethod
    def send(self, event: SightingEvent, store: Store) -> None:
        """Return when `event` has been accepted. Raise `DeliveryError` after TIMEOUT_S, or after `abort`."""

    def synchronize(self, store: Store) -> None:  # noqa: B027  (optional hook)
        """Update any state that the receiver holds. Called before each event, and periodically while idle."""

    def close(self, store: Store) -> None:  # noqa: B027  (optional hook)
        """Release the connection."""

    def abort(self) -> None:
        """Make `deliver` return without waiting for the receiver. Thread-safe."""
        self._aborted.set()

    def deliver(self, run_directory: Path, finish: threading.Event, max_final_attempts: int = 1) -> None:
        """Send events until `finish` is set and the outbox is drained, or `max_final_attempts` fail consecutively."""
        backoff_s, final_attempts = MIN_BACKOFF_S, 0
        with Store(run_directory) as store:
            try:
                while not self._aborted.is_set():
                    is_finishing = finish.is_set()
                    if self._try_next_event(store):
                        backoff_s, final_attempts = MIN_BACKOFF_S, 0
                        continue
                    final_attempts += is_finishing
                    if is_finishing and (not self.problem or final_attempts >= max_final_attempts):
                        return
                    (self._aborted if is_finishing else finish).wait(backoff_s if self.problem else POLL_INTERVAL_S)
                    backoff_s = min(2 * backoff_s, MAX_BACKOFF_S) if self.problem else MIN_BACKOFF_S
            finally:
                self.close(store)

    def _try_next_event(self, store: Store) -> bool:
        """Return whether the cursor advanced. Any error is recorded in `problem`, and is not raised."""
        has_advanced, problem = False, ""
        try:
            has_advanced = self._send_next_event(store)
        except (DeliveryError, StoreError) as error:
            problem = str(error)
        except Exception as error:
            problem = f"unexpected {type(error).__name__}"  # the message may quote the URL
        if problem and problem != self.problem:
            log.warning("%s %s: %s; events are kept and retried", self.kind, self.address, problem)
        elif self.problem and has_advanced:
            log.info("%s %s: delivery has resumed", self.kind, self.address)
        self.problem = problem
        self.failure_count += bool(problem)
        return has_advanced

    def _send_next_event(self, store: Store) -> bool:
        with store.transaction(write=False):
            cursor = store.outbox.get_cursor(self.name) if self._cursor is None else self._cursor
            self.pending_count = store.outbox.count_after(cursor)
            self.rejected_count = store.outbox.count_rejected(self.name)
        self.synchronize(store)
        with store.transaction(write=False):  # after `synchronize`, during which the person may have been erased
            if not (row := store.outbox.get_next(cursor)):
                return False
        (row_id, event), is_rejected = row, False
        try:
            self.send(event, store)
        except EventRejectedError as error:
            self._rejections = row_id, (self._rejections[1] + 1 if self._rejections[0] == row_id else 1)
            if not (is_rejected := self._rejections[1] >= MAX_REJECTIONS):
                raise
            self.failure_count += 1
            log.warning("%s %s: event %s is set aside: %s", self.kind, self.address, event.event_id, error)
        self._cursor = row_id  # if the disk is full, the row stays but this process does not send it again
        with suppress(StoreError), store.transaction():
            store.outbox.advance(self.name, row_id, is_rejected)
        return True


def describe_error(error: BaseException) -> str:
    """Return the operating system's message for `error`. A library's own message may quote the URL."""
    error_message: BaseException | None = error
    while error_message:
        if isinstance(error_message, OSError) and (
            message := getattr(error_message, "verify_message", None) or error_message.strerror
        ):
            return message.partition(" (")[0]
        error_message = error_message.__cause__ or error_message.__context__
    return type(error).__name__
