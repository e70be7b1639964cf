"""No container engine or init system is needed: each file is checked by its own tool, and against the commands."""

import configparser
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import kubernetes_validate
import pytest
import yaml

from streamperf.cli import cli
from streamperf.local.distribution import POM
from streamperf.settings import ENV_PREFIX, Settings, load_settings
from tests.support import ROOT

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
UNITS = sorted((DEPLOY / "systemd").glob("*.service"))
INSTANCES = {"streamperf-worker@": "8091", "streamperf-collect@": "slurm"}
KUSTOMIZATION = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
MANIFESTS = [
    manifest
    for name in [*KUSTOMIZATION["resources"], "collector.yaml"]
    for manifest in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
]
PODS = [manifest["spec"]["template"]["spec"] for manifest in MANIFESTS if "template" in manifest["spec"]]
CONTAINERS = [container for pod in PODS for container in pod["containers"]]
SERVICES = [service for service in COMPOSE["services"].values() if "build" in service]


def exec_start(unit):
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read(unit)
    return shlex.split(parser["Service"]["ExecStart"].replace("%i", INSTANCES.get(unit.stem, "")))[1:]


def parse(arguments):
    """The options of a command line, as the command itself reads them."""
    command = cli.get_command(click.Context(cli), arguments[0])
    assert command, f"there is no command {arguments[0]}"
    return command.make_context(arguments[0], list(arguments[1:])).params


def listens_on(arguments):
    options = parse(arguments)
    if arguments[0] == "serve":
        return options["http_host"], options["http_port"]
    host, _, port = options["health"].rpartition(":")
    return host or "127.0.0.1", int(port)


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def compose_command():
    if (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    ):
        return ["docker", "compose"]
    return [tool("docker-compose")]


@pytest.mark.parametrize(
    "command_lines",
    [[s["command"] for s in SERVICES], [c["args"] for c in CONTAINERS], list(map(exec_start, UNITS))],
    ids=["compose", "kubernetes", "systemd"],
)
def test_each_way_runs_every_role_with_real_options_and_one_folder(command_lines):
    options = {arguments[0]: parse(arguments) for arguments in command_lines}
    assert sorted(options) == ["collect", "serve", "sink", "worker"]
    assert options["sink"]["out"] == options["serve"]["out"] is not None


def test_an_option_that_does_not_exist_would_be_noticed():
    with pytest.raises(click.NoSuchOption):
        parse(["worker", "--data", "/data"])


def test_every_variable_is_a_setting():
    texts = [path.read_text() for path in DEPLOY.rglob("*") if path.is_file()]
    texts.append((ROOT / "docs/operations.md").read_text())
    used = {name.lower() for text in texts for name in re.findall(ENV_PREFIX + r"(\w+)", text)}
    assert {"broker", "http_token"} <= used <= {"config", *Settings.__struct_fields__}


def test_the_example_settings_load_with_their_comments_switched_on(tmp_path):
    text = (DEPLOY / "systemd/streamperf.toml").read_text()
    (tmp_path / "secured.toml").write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", text))
    assert load_settings(tmp_path / "secured.toml").security_protocol == "SASL_SSL"


def test_health_checks_ask_where_the_roles_listen():
    for service in SERVICES:
        assert f":{listens_on(service['command'])[1]}/readyz" in service["healthcheck"]["test"][-1]
    for container in CONTAINERS:
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        probes = [value["httpGet"] for key, value in container.items() if key.endswith("Probe")]
        assert {("0.0.0.0", ports[probe["port"]]) for probe in probes} == {listens_on(container["args"])}


def test_the_page_stays_in_its_service_while_the_sink_fails():
    [service] = [manifest["spec"] for manifest in MANIFESTS if manifest["kind"] == "Service"]
    assert service["publishNotReadyAddresses"]


def test_nothing_runs_as_root():
    [user] = re.findall(r"(?m)^USER (\d+):", DOCKERFILE)
    assert {pod["securityContext"]["runAsUser"] for pod in PODS} == {int(user)} != {0}
    assert all("\nUser=streamperf\n" in unit.read_text() for unit in UNITS)


def test_compose_publishes_only_to_loopback_and_runs_the_tested_kafka():
    ports = [port for service in COMPOSE["services"].values() for port in service.get("ports", ())]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert f"<version>{COMPOSE['services']['kafka']['image'].split(':')[1]}</version>" in POM.read_text()


def test_the_image_gets_every_file_that_the_package_is_built_from():
    copied = {name for line in re.findall(r"(?m)^COPY (?!--)(.*)", DOCKERFILE) for name in line.split()[:-1]}
    allowed = set(re.findall(r"(?m)^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text()))
    assert {"pyproject.toml", "README.md", "streamperf"} <= copied == allowed
    assert all((ROOT / name).exists() for name in copied)


def test_compose_accepts_its_file():
    compose = compose_command()
    output = subprocess.check_output(
        [*compose, "-f", DEPLOY / "compose.yaml", "config"], env=os.environ | {"STREAMPERF_HTTP_TOKEN": "x"}
    )
    assert sorted(yaml.safe_load(output)["services"]) == ["kafka", "sink", "web", "worker"]


def test_the_manifests_meet_the_kubernetes_schemas():
    for manifest in MANIFESTS:
        assert kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(MANIFESTS[0] | {"specs": {}}, kubernetes_validate.latest_version(), True)


def test_kustomize_gives_each_container_the_image_and_the_settings():
    kubectl = tool("kubectl")
    built = list(yaml.safe_load_all(subprocess.check_output([kubectl, "kustomize", DEPLOY / "kubernetes"])))
    [config] = [manifest["metadata"]["name"] for manifest in built if manifest["kind"] == "ConfigMap"]
    assert json.dumps(built).count(f'"configMapRef": {{"name": "{config}"}}') == 3
    assert json.dumps(built).count(KUSTOMIZATION["images"][0]["newName"]) == 3


def test_systemd_has_no_complaint_about_the_units(tmp_path):
    analyze = tool("systemd-analyze")
    for unit in [*UNITS, DEPLOY / "systemd/streamperf.target"]:
        text = unit.read_text().replace("/opt/streamperf/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(text)
    names = [tmp_path / unit.name.replace("@", "@8091") for unit in UNITS]
    result = subprocess.run([analyze, "verify", *names], capture_output=True, text=True)
    assert "streamperf" not in result.stdout + result.stderr
    assert result.returncode == 0
