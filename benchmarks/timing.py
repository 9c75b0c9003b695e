"""Timing whole processes."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil


def use_compiled_code(cache_directory, warmup_command):
    """An installed package starts from compiled code, whatever this checkout and shell are like."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(cache_directory)
    subprocess.run(warmup_command, check=True, capture_output=True)


def measure_command(*command, environment=None):
    """Seconds, CPU seconds and peak megabytes of a command and its descendants."""
    usage_before, peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN), 0
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        environment = os.environ | (environment or {})
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=output, env=environment)
        process_tree, poll_count = [process], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if (poll_count := poll_count + 1) % 100 == 0:
                    process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
            time.sleep(0.01)
        wall_s = time.perf_counter() - start
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall_s, usage.ru_utime + usage.ru_stime - usage_before.ru_utime - usage_before.ru_stime, peak_bytes / 1e6
