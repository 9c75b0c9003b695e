"""The files in deploy/, checked by their own tools where those are installed. No image is built."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reidkit.cli.serve import command
from reidkit.live.site import CameraSettings, SiteSettings, read_site
from reidkit.settings import read_yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def parse_site(arguments):
    """What a `reidkit serve` command line makes of the example site file."""
    assert arguments[0] == "serve"
    arguments = command.make_context("serve", arguments[1:]).params
    assert arguments["config"].name == "site.yaml"
    return read_site([], DEPLOY / "site.yaml", out=arguments["out"], metrics=arguments["metrics"])


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("CAMERA_PASSWORD", "a@b")
    monkeypatch.setenv("WEBHOOK_TOKEN", "c")
    monkeypatch.setenv("MQTT_PASSWORD", "d")


def test_the_example_site_shows_every_setting(tmp_path):
    text = re.sub(r"(?m)^( *)#(?=\w+:)", r"\1", (DEPLOY / "site.yaml").read_text())
    (tmp_path / "site.yaml").write_text(text)
    site = read_site([], tmp_path / "site.yaml")
    assert site.model_fields_set == SiteSettings.model_fields.keys()
    assert site.cameras["yard"].model_fields_set == CameraSettings.model_fields.keys()


@pytest.mark.parametrize("box", ["x86", "jetson", "jetson7"])
def test_an_image_copies_what_exists_and_checks_the_port_that_it_serves(box):
    text = (DEPLOY / f"{box}.Dockerfile").read_text()
    assert all((ROOT / path).exists() for line in re.findall("(?m)^COPY (.*)", text) for path in line.split()[:-1])
    site = parse_site(json.loads(re.search("(?m)^CMD (.*)", text)[1]))
    assert "http://{}:{}/health".format(*site.metrics) in text
    assert str(site.out.parent) in json.loads(re.search("(?m)^VOLUME (.*)", text)[1])


def test_compose_publishes_its_ports_to_this_machine_only():
    service = read_yaml(DEPLOY / "compose.yaml")["services"]["reidkit"]
    port = parse_site(service["command"]).metrics[1]
    assert service["ports"] == [f"127.0.0.1:{number}:{number}" for number in (8420, port)]


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
@pytest.mark.parametrize("box", ["x86", "jetson", "jetson7"])
def test_docker_compose_accepts_the_file(box, monkeypatch):
    monkeypatch.setenv("BOX", box)
    checked = subprocess.check_output(["docker-compose", "config", "--format", "json"], cwd=DEPLOY)
    build = json.loads(checked)["services"]["reidkit"]["build"]
    assert Path(build["context"], build["dockerfile"]).samefile(DEPLOY / f"{box}.Dockerfile")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit(tmp_path):
    text = (DEPLOY / "reidkit.service").read_text()
    program, *arguments = shlex.split(re.search("(?m)^ExecStart=(.*)", text)[1])
    assert parse_site(arguments).out.is_relative_to("/var/lib/reidkit")
    (unit := tmp_path / "reidkit.service").write_text(text.replace(program, sys.executable))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and "reidkit" not in result.stderr, result.stderr


def test_the_unit_and_compose_grant_what_cuda_needs():
    unit, service = (DEPLOY / "reidkit.service").read_text(), read_yaml(DEPLOY / "compose.yaml")
    assert set(re.search("(?m)^SupplementaryGroups=(.*)", unit)[1].split()) == {"video", "render"}
    assert re.search(r"(?m)^ExecStartPre=-\+\S*nvidia-modprobe -u", unit), "outside the sandbox, and optional"
    assert "RENDER_GID" in " ".join(service["services"]["reidkit"]["group_add"])
    assert service["services"]["reidkit"]["shm_size"] == "512m" and re.search("(?m)^KillMode=mixed$", unit)
