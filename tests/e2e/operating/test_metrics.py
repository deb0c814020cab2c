"""`--metrics`, with Prometheus's own tools."""

import contextlib
import json
import re
import socket
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from harness import ROOT, free_port, wait_until
from operating.common import HOSTILE, STEPPER, assert_harmless

RULES = ROOT / "examples/prometheus/alerts.yml"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def start_serving(lab, *arguments, host="127.0.0.1", **options):
    job = lab.start("--metrics", 0 if host == "127.0.0.1" else f"{host}:0", *arguments, **options)
    job.wait_for_output("/metrics\n")
    return job, int(re.search(rf"http://{host}:(\d+)/metrics", job.stderr)[1])


def fetch(port, path="/metrics", host="127.0.0.1"):
    with DIRECT.open(f"http://{host}:{port}{path}") as response:
        return response.read().decode()


def exchange(port, request):
    with socket.create_connection(("127.0.0.1", port)) as client, contextlib.suppress(ConnectionError):
        client.sendall(request)
        return b"".join(iter(lambda: client.recv(65536), b""))
    return b""


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_real_prometheus_scrapes_a_job_and_runs_the_rules(lab):
    crashes_once = "import os, sys\nif os.environ['TORCHELASTIC_RESTART_COUNT'] == '0': sys.exit(1)\n"
    lab.write("stepper.py", STEPPER)
    script = lab.write("train.py", crashes_once + "import stepper")
    arguments = ["--nproc-per-node", 3, "--max-restarts", 1, "--rdzv-id", 'a"b\\c', script]
    job, port = start_serving(lab, *arguments, env={"SECTION": HOSTILE})
    job.wait_for_output("waiting", 3)
    promtool("check", "metrics", text=(text := fetch(port)))
    assert_harmless(text)
    assert all(line.startswith(("# ", "heeler_")) for line in text.splitlines())
    documented = set(
        re.findall(r"^\| `(heeler_\w+)", (ROOT / "docs/reference/operating.md").read_text(), re.MULTILINE)
    )
    assert set(re.findall(r"# TYPE (\w+)", text)) == documented
    assert set(re.findall(r"heeler_\w+", RULES.read_text())) <= documented

    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "llm", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}],
    }
    web_port = free_port()
    prometheus = lab.spawn(
        "prometheus",
        f"--config.file={lab.write('prometheus.yml', json.dumps(settings))}",
        f"--storage.tsdb.path={lab.folder}/data",
        f"--web.listen-address=127.0.0.1:{web_port}",
    )
    prometheus.wait_for_output("ready to receive web requests")

    def query(expression):
        path = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        return wait_until(lambda: json.loads(fetch(web_port, path))["data"]["result"], expression)

    steps = {each["metric"]["rank"]: each["value"][1] for each in query("heeler_rank_step")}
    assert steps == {"0": "20", "1": "20", "2": "19"}
    assert query('heeler_incidents_total{kind="crash"}')[0]["value"][1] == "1"
    assert query("heeler_job_info")[0]["metric"]["run_id"] == 'a"b\\c'
    labels = query("heeler_rank_section_info")[0]["metric"]
    assert set(labels) == {"__name__", "instance", "job", "rank", "section"}
    assert '",a="\\"} 1\\nforged 1' in labels["section"]
    assert query('ALERTS{alertstate="firing"}')[0]["metric"]["alertname"] == "TrainingOutOfRestarts"


def test_each_alert_fires_for_its_own_trouble_alone(lab):
    healthy = {"rank_step": "0+9x60", "rank_quiet_seconds": "1x60", "rank_step_seconds": "2x60"}
    healthy |= {"restarts_total": "0x60", "restarts_allowed": "9x60", "ranks_running": "8x60"}
    troubles = {
        "none": {},
        "TrainingStalled": {"rank_step": "5x60", "rank_quiet_seconds": "0+60x60"},
        "TrainingNotStarting": {"rank_step": "0x60", "rank_quiet_seconds": "0+60x60"},
        "TrainingRestartsOften": {"restarts_total": "0x20 2x20 4x20"},
        "TrainingOutOfRestarts": {"restarts_total": "9x60"},
        "TrainingSlowedDown": {"rank_step_seconds": "2x40 4x20"},
    }
    assert re.findall(r"alert: (\w+)", RULES.read_text()) == list(troubles)[1:]
    series = [
        {"series": f'heeler_{name}{{job="{job}"}}', "values": values}
        for job, changes in troubles.items()
        for name, values in (healthy | changes).items()
    ]
    check = {
        "expr": 'count by (alertname, job) (ALERTS{alertstate="firing"})',
        "eval_time": "1h",
        "exp_samples": [
            {"labels": f'{{alertname="{job}",job="{job}"}}', "value": 1} for job in list(troubles)[1:]
        ],
    }
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}]
    promtool("check", "rules", RULES)
    promtool(
        "test", "rules", lab.write("tests.yml", json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    )


@pytest.mark.parametrize(("host", "in_proc"), [("127.0.0.1", "0100007F"), ("127.0.0.2", "0200007F")])
def test_listens_on_loopback_or_where_it_is_told(lab, host, in_proc):
    _, port = start_serving(lab, "--no-python", "sleep", "1d", host=host)
    assert f"{in_proc}:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
    assert "heeler_restarts_total 0\n" in fetch(port, host=host)


def test_a_taken_port_stops_the_job_before_it_starts(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        job = lab.run("--metrics", port, "--no-python", "touch", "started")
    assert job.code == 125
    assert f"--metrics on 127.0.0.1:{port}: Address already in use" in job.stderr
    assert not (lab.folder / "started").exists()


@pytest.mark.parametrize("value", ["abc", "65536", "127.0.0.1", "127.0.0.1:", "::1", "-1"])
def test_a_bad_address_is_bad_usage(lab, value):
    job = lab.run(f"--metrics={value}", "--no-python", "true")
    assert (job.code, "expected a port" in job.stderr) == (2, True)


def test_bad_clients_hold_up_neither_a_scrape_nor_the_job(lab):
    job, port = start_serving(lab, lab.write("train.py", STEPPER))
    with contextlib.ExitStack() as idle:
        for _ in range(100):
            idle.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"GET /met")
        assert exchange(port, b"GET /" + b"x" * 100_000) == b""
        assert exchange(port, b"\xff\xfe\r\n\r\n").startswith(b"HTTP/1.1 405 ")
        assert exchange(port, b"GET \r\n\r\n").startswith(b"HTTP/1.1 404 ")
        assert exchange(port, b"HEAD /metrics HTTP/1.1\r\n\r\n").endswith(b"close\r\n\r\n")
        job.wait_for_output("waiting")
        assert 'heeler_rank_step{rank="0"} 20\n' in fetch(port, "/metrics?x=1")
        (lab.folder / "go").touch()
        assert job.wait().code == 0
