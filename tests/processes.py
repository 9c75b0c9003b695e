"""Looking at processes that a test started, any of which may end at any moment."""

import time
from contextlib import suppress

import psutil


def wait_while_running(condition, process):
    """Fails if `process`, a Popen, ends first."""
    while not (result := condition()):
        assert process.poll() is None
        time.sleep(0.005)
    return result


def list_process_tree(process):
    return [process, *process.children(recursive=True)]


def map_live_processes(processes, action):
    """What `action` returns for each process that is still there. Linux denies access to one that is exiting."""
    results = []
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            results.append(action(process))
    return results


def find_processes(parent, function_name):
    """The descendants of `parent` that were started to run this function of reidkit."""
    children = psutil.Process(parent.pid).children(recursive=True)
    matches = map_live_processes(children, lambda child: function_name in " ".join(child.cmdline()) and child)
    return list(filter(None, matches))


def wait_for_exit(processes, timeout_s=30):
    """An orphan stays a zombie where process 1 reaps nothing."""
    deadline = time.monotonic() + timeout_s
    while set(map_live_processes(processes, psutil.Process.status)) - {psutil.STATUS_ZOMBIE}:
        assert time.monotonic() < deadline
        time.sleep(0.02)
