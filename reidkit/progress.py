"""Progress on stderr, with speed and time left: a bar on a terminal, and a periodic line in a log."""

import sys
import time
from datetime import timedelta

LOG_INTERVAL_S = 15.0


class Progress:
    """Use as a context manager. `total` may be unknown, and `done` is where a resumed job starts."""

    def __init__(self, label: str, total: float | None, unit: str, done: float = 0, show: bool = True) -> None:
        self.label, self.total, self.unit, self.done = label, total, unit, done
        self._initial_count, self._show = done, show
        self._start_time = self._last_update_time = time.monotonic()
        self._bar = None
        if show and sys.stderr.isatty():
            from rich import console, progress

            columns = [progress.TextColumn(f"{{task.fields[{name}]}}", markup=False) for name in ("label", "status")]
            self._bar = progress.Progress(
                columns[0], progress.BarColumn(), columns[1], console=console.Console(stderr=True), transient=True
            )
            self._task = self._bar.add_task("", total=total, completed=int(done), label=label, status="")

    def __enter__(self) -> "Progress":
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, amount: float = 1, note: str = "") -> None:
        self.done += amount
        now = time.monotonic()
        if not self._show or now - self._last_update_time < (0.1 if self._bar else LOG_INTERVAL_S):
            return
        self._last_update_time = now
        rate = (self.done - self._initial_count) / (now - self._start_time)
        parts = [f"{rate:,.1f} {self.unit}/s"]
        if self.total and rate > 0:
            remaining_time = timedelta(seconds=round(max(self.total - self.done, 0) / rate))
            parts = [f"{min(self.done / self.total, 1):.0%}", *parts, f"{remaining_time} left"]
        status = ", ".join(filter(None, [*parts, note]))
        if self._bar:
            self._bar.update(self._task, total=self.total, completed=self.done, status=status)
        else:
            print(f"{self.label}: {status}", file=sys.stderr, flush=True)
