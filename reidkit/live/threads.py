"""Threads whose errors are collected for their owner."""

import threading
from collections.abc import Callable


def start_thread(errors: list[BaseException], target: Callable[..., object], *arguments: object) -> threading.Thread:
    """Run `target(*arguments)` in a daemon thread, and append any error to `errors`. The caller joins the thread."""

    def record_errors() -> None:
        try:
            target(*arguments)
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=record_errors, name=f"reidkit-{target.__name__}", daemon=True)
    thread.start()
    return thread
