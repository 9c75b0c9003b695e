"""The Makefile's choice of interpreter, with a PATH that holds only what each test puts there."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VERSION = "{}.{}".format(*sys.version_info)
INTERPRETER = Path(sys._base_executable).resolve()
FAILING_SHIM = 'echo "pyenv: $0: command not found" >&2; exit 127'

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link to the real interpreter
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def write_interpreter(path, version=VERSION, setup="pass"):
    """Write a wrapper of the real interpreter that reports `version`, and runs `setup` before any `-c` code.

    Installing pip takes seconds, so an environment gets a stub instead.
    """
    prelude = f"import sys; sys.version_info = ({version.replace('.', ', ')}, 0); {setup}"
    create_venv = f"""for directory; do :; done
        "{INTERPRETER}" "$@" --without-pip && echo '#!/bin/sh' > "$directory/bin/pip"
        chmod +x "$directory/bin/pip"; echo "$0" > "$directory/created-by"; exit"""
    return write_script(
        path,
        f"""case "$1 $2" in
        -c*) exec "{INTERPRETER}" -S -c "{prelude}\n$2";;
        "-m venv") {create_venv};;
        esac
        exec "{INTERPRETER}" "$@" """,
    )


class Checkout:
    """A copy of the build files. PATH is `shims`, then `bin`, then the basic Unix programs."""

    def __init__(self, home):
        self.home, self.root = home, home / "my clone"
        self.shims, self.bin, self.venv = home / "shims", home / "local bin", self.root / ".venv"
        for name in ("Makefile", "pyproject.toml", "tools/create-venv.sh"):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.root / name)
        (home / "system").mkdir()
        for program in ("make", "sh", "sed", "tr", "ls", "mktemp", "rm", "touch", "chmod", "cp", "echo"):
            (home / "system" / program).symlink_to(shutil.which(program))

    def run_install(self, *variables):
        """Run `make install` with an installer that only prints its arguments."""
        environment = {"PATH": f"{self.shims}:{self.bin}:{self.home / 'system'}", "HOME": str(self.home)}
        command = ["make", "--silent", "install", "PIP=echo pip", *variables]
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def get_creator(self):
        return Path((self.venv / "created-by").read_text().strip())

    def get_error(self, *variables):
        result = self.run_install(*variables)
        assert result.returncode and "pip install" not in result.stdout
        (line,) = [line for line in result.stderr.splitlines() if not line.startswith("make:")]
        return line


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_versions_agree_with_pyproject():
    versions = re.search(r'versions="([\d. ]+)"', (ROOT / "tools/create-venv.sh").read_text())[1].split()
    bounds = re.search(r'requires-python = ">=3\.(\d+),<3\.(\d+)"', (ROOT / "pyproject.toml").read_text()).groups()
    assert versions == [f"3.{minor}" for minor in reversed(range(*map(int, bounds)))]
    assert (ROOT / ".python-version").read_text() == f"{versions[0]}\n"


def test_newest_supported_interpreter_is_chosen_behind_failing_shims(checkout):
    write_interpreter(checkout.shims / "python3", "3.15")
    for version in ("3.14", "3.13"):
        write_script(checkout.shims / f"python{version}", FAILING_SHIM)
    write_interpreter(checkout.shims / "python3.11", "3.11")
    expected = write_interpreter(checkout.bin / "python3.13", "3.13")
    result = checkout.run_install()
    assert (result.returncode, result.stderr, checkout.get_creator()) == (0, "", expected)


def test_inactive_pyenv_version_is_found(checkout):
    write_script(checkout.shims / "python3.14", FAILING_SHIM)
    expected = write_interpreter(checkout.home / ".pyenv/versions/3.14.2/bin/python3.14", "3.14")
    assert checkout.run_install().returncode == 0 and checkout.get_creator() == expected


@pytest.mark.parametrize(
    "setup",
    [
        "sys.modules['ensurepip'] = None",
        "sys.implementation.name = 'pypy'",
        "import sysconfig; sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1",
    ],
)
def test_interpreter_that_cannot_install_the_dependencies_is_skipped(checkout, setup):
    write_interpreter(checkout.bin / "python3.14", "3.14", setup)
    expected = write_interpreter(checkout.bin / "python3", "3.10")
    assert checkout.run_install().returncode == 0 and checkout.get_creator() == expected


def test_python_variable_is_obeyed(checkout):
    write_interpreter(checkout.bin / "python3.14", "3.14")
    checkout.run_install()
    expected = write_interpreter(checkout.bin / "other", "3.11" if VERSION == "3.12" else "3.12")
    assert "pip install" in checkout.run_install(f"PYTHON={expected}").stdout and checkout.get_creator() == expected
    write_interpreter(checkout.bin / "python3", "3.15")
    assert re.search("PYTHON=python3 .* ONNX Runtime", checkout.get_error("PYTHON=python3"))


@pytest.mark.parametrize("fault", ["unsupported version", "removed interpreter", "moved directory"])
def test_stale_environment_is_replaced_and_installed_again(checkout, fault):
    write_interpreter(checkout.bin / "python3")
    assert "pip install" in checkout.run_install().stdout
    assert checkout.run_install().stdout == ""
    if fault == "unsupported version":
        write_interpreter(checkout.venv / "bin/python", "3.15")
    elif fault == "removed interpreter":
        (checkout.venv / "bin/python").unlink()
        (checkout.venv / "bin/python").symlink_to(checkout.home / "missing")
    else:
        (checkout.venv / "bin/pip").write_text(f"#!{checkout.home}/missing\n")
    (checkout.venv / "stale-package").touch()
    assert "pip install" in checkout.run_install().stdout
    assert not (checkout.venv / "stale-package").exists()


def test_environment_without_pip_is_kept_and_gets_pip(checkout):
    subprocess.run([INTERPRETER, "-m", "venv", "--without-pip", checkout.venv], check=True)
    (checkout.venv / "user-package").touch()
    assert checkout.run_install().returncode == 0 and (checkout.venv / "user-package").exists()
    assert f"(python {VERSION})" in subprocess.check_output([checkout.venv / "bin/pip", "--version"], text=True)


def test_directory_that_is_no_environment_is_left_alone(checkout):
    write_interpreter(checkout.bin / "python3")
    assert "is not a virtual environment" in checkout.get_error("VENV=tools")
    assert (checkout.root / "tools/create-venv.sh").exists()


@pytest.mark.parametrize("uv_source", ["PATH", "pip"])
def test_uv_supplies_a_missing_interpreter(checkout, uv_source):
    downloaded = write_interpreter(checkout.home / "downloaded")
    body = f'case "$*" in "venv "*"--seed --python 3.14 .venv") "{downloaded}" -m venv .venv;; *) exit 2;; esac'
    uv = write_script((checkout.bin if uv_source == "PATH" else checkout.home) / "uv", body)
    template = checkout.home / "template"
    write_script(template / "python", f'[ "$*" = "-m pip install --quiet uv" ] && cp "{uv}" bin/')
    write_script(checkout.shims / "python3", FAILING_SHIM)
    write_script(checkout.bin / "python3", f'[ "$*" = "-m venv ." ] && cp -r "{template}" bin')
    assert checkout.run_install().returncode == 0 and checkout.get_creator() == downloaded


def test_one_line_says_what_to_install(checkout):
    assert re.match(r"error: install Python 3\.14 .*, or uv: .*ONNX Runtime", checkout.get_error())
    write_script(checkout.bin / "uv", 'printf "error: Failed to download\\n  Caused by: no route\\n" >&2; exit 2')
    assert re.match(r"error: install Python 3\.14 .*uv failed \(Failed to download\)$", checkout.get_error())


def test_build_on_a_newer_python_names_the_cause(tmp_path):
    code = "import platform, hatchling.build; platform.python_version_tuple = lambda: ('3', '15', '0')"
    command = [sys.executable, "-c", f"{code}; hatchling.build.build_wheel({str(tmp_path)!r})"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1 and re.fullmatch(r".* Python 3\.15, since ONNX Runtime.*\n", result.stderr)
