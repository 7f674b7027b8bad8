"""What can be checked of deploy/ without a container engine or a cluster."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from paho.mqtt import MQTTException, publish, subscribe
from prometheus_client import generate_latest
from ruamel.yaml import YAML

from stream import parse_config
from stream.dashboard.metrics import registry_for
from stream.service.service import Service
from tests.brokers import ServiceProcess, accepts, find_mosquitto, free_port, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
yaml = YAML(typ="safe")


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def compose(tmp_path, monkeypatch):
    """A copy of the Compose folder, with its secrets made and in the environment."""
    folder = shutil.copytree(DEPLOY / "compose", tmp_path / "deploy" / "compose", ignore=shutil.ignore_patterns(".env"))
    check(folder / "make-secrets.sh")
    for line in (folder / ".env").read_text().splitlines():
        monkeypatch.setenv(*line.split("="))
    return folder


def test_secrets_are_private_complete_and_never_overwritten(compose):
    written = (compose / ".env").read_text()
    needed = set(re.findall(r"\$\{(\w+):\?", (compose / "compose.yaml").read_text()))
    assert set(re.findall(r"^(\w+)=[0-9a-f]{48}$", written, re.MULTILINE)) == needed
    assert (compose / ".env").stat().st_mode & 0o077 == 0
    assert subprocess.run([compose / "make-secrets.sh"], capture_output=True).returncode
    assert (compose / ".env").read_text() == written


def test_compose_mounts_what_exists_and_publishes_only_on_loopback():
    for service in yaml.load(DEPLOY / "compose/compose.yaml")["services"].values():
        for mount in service["volumes"]:
            assert not mount.startswith(".") or (DEPLOY / "compose" / mount.split(":")[0]).exists()
        assert all("127.0.0.1" in port for port in service.get("ports", ()))


def test_the_pod_agrees_with_its_config_and_its_image(compose):
    files, _, stateful_set = yaml.load_all(DEPLOY / "kubernetes/beliefstream.yaml")
    config, pod = parse_config(files["data"]["beliefstream.yaml"]), stateful_set["spec"]["template"]["spec"]
    mounts = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    image = (DEPLOY / "Dockerfile").read_text()
    assert config.dashboard.port == pod["containers"][0]["ports"][0]["containerPort"]
    assert str(config.store.parent) == mounts[stateful_set["spec"]["volumeClaimTemplates"][0]["metadata"]["name"]]
    assert f'"{mounts["config"]}/beliefstream.yaml"' in image
    assert f"NUMBA_CACHE_DIR={mounts['tmp']}/" in image
    assert f"USER {pod['securityContext']['runAsUser']}:" in image


def queries():
    panels = json.loads((DEPLOY / "compose/grafana/beliefstream.json").read_text())["panels"]
    rules = yaml.load(DEPLOY / "compose/prometheus/alerts.yml")["groups"][0]["rules"]
    targets = [target for panel in panels for target in panel["targets"]]
    return [re.sub(r"\$__(rate_interval|range)", "1h", each["expr"]) for each in targets + rules]


def test_every_query_names_real_metrics_and_labels(compose):
    service = Service(parse_config((compose / "beliefstream.yaml").read_text().replace("/data/", ""), compose))
    service.stats.rejections["berries", "unknown_symbol"] = 1
    served = generate_latest(registry_for(service)).decode()
    service.close()
    for query in queries():
        names = re.findall(r"beliefstream_\w+", query)
        labels = {label for group in re.findall(r"by \((.*?)\)", query) for label in group.split(", ")} - {"instance"}
        assert names
        for name in names:
            sample = re.search(rf"^{name}[{{ ].*", served, re.MULTILINE)
            assert sample or ("_process_" in name and sys.platform != "linux"), name
            assert all(f'{label}="' in sample[0] for label in labels), query


def test_promtool_accepts_the_config_and_every_query(compose):
    folder = compose / "prometheus"
    check(program("promtool"), "check", "config", "--syntax-only", folder / "prometheus.yml")
    rules = [{"record": f"query_{n}", "expr": query} for n, query in enumerate(queries())]
    (folder / "all.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    check(program("promtool"), "check", "rules", folder / "all.yml", folder / "alerts.yml")


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "beliefstream.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/beliefstream/bin/beliefstream", sys.executable))
    assert unit.name not in check(program("systemd-analyze"), "verify", unit)


@pytest.fixture
def broker_port(compose, start_mosquitto):
    """The broker as its container starts it, but on loopback and as the present user."""
    home, port = compose / "home", free_port()
    shutil.copytree(compose / "mosquitto", home / "config")
    (home / "data").mkdir()
    settings = (home / "config/mosquitto.conf").read_text().replace("listener 1883", f"listener {port} 127.0.0.1")
    (home / "config/mosquitto.conf").write_text(settings + "user root\n")
    start = (home / "config/start.sh").read_text().replace("chown -R mosquitto", "chown -R root")
    path = os.pathsep.join([str(Path(find_mosquitto()).parent), os.environ["PATH"]])
    with subprocess.Popen(["sh", "-c", start], cwd=home, env=os.environ | {"PATH": path}) as broker:
        try:
            wait_for(lambda: broker.poll() is not None or accepts(port), what="mosquitto")
            assert broker.poll() is None
            yield port
        finally:
            broker.kill()


def test_the_broker_wants_passwords_keeps_a_long_queue_and_guards_commands(compose, broker_port):
    def login(user):
        auth = {"username": user, "password": os.environ[f"{user.upper()}_PASSWORD"]}
        return {"hostname": "127.0.0.1", "port": broker_port, "auth": auth}

    def readings():
        return json.loads(subscribe.simple("beliefs/berries/cup", **login("operator")).payload)["readings"]

    with pytest.raises(MQTTException, match="authori"):
        publish.single("berries/cup", "blue", hostname="127.0.0.1", port=broker_port)

    config = yaml.load(compose / "beliefstream.yaml") | {"store": "beliefstream.db", "dashboard": False}
    config["broker"] = config["broker"].replace("mosquitto:1883", f"127.0.0.1:{broker_port}")
    with ServiceProcess(compose, config) as service:
        service.stop()
        reset = ("beliefs/_command/berries/cup/reset", "", 1)
        reading = ("berries/cup", "blue", 1)
        publish.multiple([*[reading] * 1200, reset, reading], **login("device"))
        service.start()
        wait_for(lambda: readings() == 1201, what="every reading, and no reset")
        publish.multiple([reset], **login("operator"))
        wait_for(lambda: readings() == 0, what="the operator's reset")
