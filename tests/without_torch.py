"""A pytest plugin for an environment without the extra `train`, such as a Jetson's: `pytest -p without_torch`.

A test file or test that fails to import one of those packages is skipped. A test that needs one only in another process
or behind the command line calls `pytest.importorskip("torch")`.
"""

import re

import pytest

MISSING_PACKAGE = re.compile(
    r"^E +ModuleNotFoundError: No module named '(torch|torchvision|timm|safetensors|onnxscript|matplotlib)'$", re.M
)


def skip_if_package_is_missing(report):
    if report.failed and (match := MISSING_PACKAGE.search(report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 1, f"needs {match[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skip_if_package_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skip_if_package_is_missing((yield))
