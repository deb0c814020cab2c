"""The report: its format, where it is kept, and what it must not hold."""

import json
import re
import signal

import jsonschema
import pytest
from harness import HEELER, ROOT, children_of, wait_until
from manual_tables import REFERENCE, code_in, tables
from operating.common import SCHEMA, SNAPSHOT_SCHEMA, STEPPER, start_nodes, status_when, valid

FAILS_THEN_HANGS = """
    import os, time, heeler
    for step in range(1, 21):
        time.sleep(0.03)
        heeler.beat(step)
    print(f"last words of rank {os.environ['RANK']}", flush=True)
    if os.environ["RANK"] == "1" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        raise ValueError("bad batch")
    time.sleep(999)
    """
FAILS = ["--no-python", "sh", "-c", "exit 3"]


@pytest.mark.parametrize("name", ["report", "snapshot"])
def test_the_schema_is_what_the_records_say(lab, name):
    path = ROOT / f"docs/{name}.schema.json"
    assert lab.heeler("_schema", name).stdout == path.read_text(), f"run: heeler _schema {name} > {path}"
    jsonschema.Draft202012Validator.check_schema(json.loads(path.read_text()))


def fields_on(record, path):
    """Each record and field on a path such as "store.clients.address"."""
    for field in path.split("."):
        fields = SCHEMA["$defs"].get(record, {}).get("properties", {})
        assert field in fields, f"the manual has {path}, but {record} has no {field}"
        yield record, field
        inner = re.search(r"#/\$defs/(\w+)", json.dumps(fields[field]))
        record = inner and inner[1]


def marked_tables(mark):
    """The rows of each table that follows a comment such as <!-- fields of Report -->."""
    for page in REFERENCE.glob("*.md"):
        for caption, rows in tables(page):
            if subject := re.fullmatch(rf"<!-- {mark} of (\S+) -->", caption):
                yield subject[1], [list(row.values()) for row in rows]


def documented_fields():
    """The fields on each path, with the path's meaning. In "`a.b`, `.c`", the second path is a.c."""
    for record, rows in marked_tables("fields"):
        for names, meaning in rows:
            parent = code_in(names)[0].rpartition(".")[0]
            for name in code_in(names):
                yield list(fields_on(record, parent + name if name.startswith(".") else name)), meaning


def defined_fields():
    records = {**SNAPSHOT_SCHEMA["$defs"], **SCHEMA["$defs"]}
    return {(name, field): kind for name in records for field, kind in records[name]["properties"].items()}


def test_the_manual_has_each_records_fields_and_no_other():
    assert {field for path, _ in documented_fields() for field in path} == set(defined_fields())


def test_the_manual_has_the_words_that_each_field_takes_and_no_other():
    documented = {
        path[-1]: set(code_in(words[1]))
        for path, meaning in documented_fields()
        if (words := re.search(r"One of (`[^.]*)", meaning))
    }
    for field, rows in marked_tables("values"):
        documented[tuple(field.split("."))] = {word for row in rows for word in code_in(row[0])}
    defined = {field: set(kind["enum"]) for field, kind in defined_fields().items() if "enum" in kind}
    assert documented == defined


def test_the_schema_takes_the_manuals_example_and_no_wrong_one():
    manual = (REFERENCE / "report.md").read_text()
    example = valid(json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1]))
    incident = example["incidents"][0]
    for wrong in (
        {**example, "outcome": "fine"},
        {**example, "format": 2},
        {**example, "exit_code": 256},
        {**example, "sections": {"load": {"count": 1}}},
        {key: value for key, value in example.items() if key != "restarts"},
        {**example, "incidents": [{**incident, "culprits": [{"rank": 0}]}]},
        {**example, "incidents": [{**incident, "snapshot": {"ranks": [{"rank": "0"}]}}]},
    ):
        with pytest.raises(jsonschema.ValidationError):
            valid(wrong)


def test_every_node_tells_the_same_story(lab):
    limits = ["--max-restarts", 1, "--hang-timeout", 3, "--restart-backoff", 0.5]
    nodes = start_nodes(lab, 2, *limits, lab.write("train.py", FAILS_THEN_HANGS))
    report, other = (valid(node.wait().report) for node in nodes)
    assert report == other
    assert [(each["attempt"], each["ranks"], each["ending"]) for each in report["attempts"]] == [
        (0, 2, "crash"),
        (1, 2, "hang"),
    ]
    assert report["incident_counts"] == {"crash": 1, "hang": 1}
    output = report["incidents"][0]["culprits"][0]["output"]
    assert "last words of rank 1" in output
    assert "ValueError: bad batch" in output

    spent = report["time_spent"]
    assert spent["stalls_s"] == report["attempts"][1]["stalls_s"] >= 3
    assert spent["restarts_s"] >= 0.5
    assert spent["steps_s"] == pytest.approx(sum(each["steps_s"] for each in report["attempts"]), abs=0.01)
    assert min(spent["startup_s"], spent["steps_s"]) > 0
    assert report["pace"]["step"] == [20, 20]
    assert min(report["pace"]["step_s"]) > 0


def test_a_job_that_succeeds_has_its_last_steps(lab):
    (lab.folder / "go").touch()
    report = valid(lab.run("--nproc-per-node", 3, lab.write("train.py", STEPPER)).report)
    assert [each["ending"] for each in report["attempts"]] == ["succeeded"]
    assert report["pace"]["step"] == [20, 20, 19]
    assert report["time_spent"]["restarts_s"] == 0


def test_reports_of_a_running_and_an_interrupted_job(lab):
    job = lab.start("--stall-after", 0.5, "--no-python", "sh", "-c", "heeler beat; exec sleep 1d")
    job.wait_for(lambda: job.incidents, "a stall")
    assert valid(job.report)["attempts"][0]["ending"] == "running"
    job.signal(signal.SIGTERM)
    assert valid(job.wait().report)["attempts"][0]["ending"] == "interrupted"


def test_the_books_outlive_the_leader(lab):
    leader, other = start_nodes(lab, 2, lab.write("train.py", STEPPER))
    other.wait_for_output("waiting")
    status_when(lab, leader, lambda status: [rank["step"] for rank in status["ranks"]] == [20, 20])
    lab.signal(children_of(leader.pid)[0], signal.SIGKILL)
    report = valid(other.wait().report)
    assert [each["ending"] for each in report["attempts"]] == ["node_lost"]
    assert report["time_spent"]["steps_s"] > 0
    assert valid(leader.wait().report)["outcome"] == "failed"


def test_with_no_flags_an_incident_leaves_a_report_that_the_verdict_names(lab):
    folder = lab.folder / "state/heeler/reports"
    assert lab.heeler("run", "--no-python", "true").code == 0
    assert not folder.exists()
    job = lab.heeler("run", *FAILS)
    (path,) = folder.iterdir()
    assert f"Full report: {path}" in job.stderr
    assert valid(json.loads(path.read_text()))["exit_code"] == 3
    assert folder.stat().st_mode & 0o777 == 0o700


def test_old_reports_are_pruned_and_nothing_else(lab):
    home = lab.folder / "a [home]*"
    folder = home / ".local/state/heeler/reports"
    folder.mkdir(parents=True)
    old = [f"20200101T0000{second:02}Z-host-1.json" for second in range(60)]
    for name in (*old, "0-mine.json"):
        (folder / name).touch()
    lab.heeler("run", *FAILS, env={"HOME": home, "XDG_STATE_HOME": None})
    *kept, new = sorted(path.name for path in folder.iterdir())
    assert kept == ["0-mine.json", *old[11:]]
    assert json.loads((folder / new).read_text())["exit_code"] == 3
    assert (folder.parent / "pruned").resolve() == (folder / new).resolve()  # which spares the other nodes


def test_a_state_folder_that_cannot_be_made_costs_one_warning(lab):
    job = lab.heeler("run", *FAILS, env={"XDG_STATE_HOME": lab.write("file", "")})
    assert job.code == 3
    assert job.stderr.count("cannot write the report") == 1


SECRETS = {
    "HF_TOKEN": "hf_Qm3vX9aLp0TzR7wYc2Kd",
    "PGPASSWORD": "hunter2",
    "AWS_SECRET_ACCESS_KEY": "/JalrXUtnFEMI+K7MDENG/bPxRfiCYz9",
    "DEPLOY_KEY": "MIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB",
}
LEAKY = """
    import os, subprocess, sys, time, heeler
    names = "HF_TOKEN PGPASSWORD AWS_SECRET_ACCESS_KEY DEPLOY_KEY DATABASE_URL TOKENIZERS_PARALLELISM".split()
    text = " ".join([*(os.environ[name] for name in names), open("token").read().strip(), sys.argv[2]])
    with heeler.section("upload " + os.environ["HF_TOKEN"]):
        print(text, flush=True)
        subprocess.Popen(["sh", "-c", "sleep 1d; :", text, "--password", "".join(reversed("dlihc-eht-fo"))])
        while not os.path.exists("go"):
            time.sleep(0.05)
    raise RuntimeError(repr(text))
    """


def test_no_secret_leaves_a_node(lab):
    lab.write("token", "nodes-share-8f41c07be2\n").chmod(0o600)
    public = {"DATABASE_URL": "postgres://me:pw-in-a-url@db/x", "TOKENIZERS_PARALLELISM": "not-a-secret"}
    options = ["--token-file", "token", "--on-incident", "cat > incident.json"]
    program = [lab.write("leaky.py", LEAKY), "--api-key", "given-as-a-flag"]
    nodes = start_nodes(lab, 2, *options, *program, env={**SECRETS, **public})

    def why():
        text = lab.heeler("why", nodes[1].pid, "--json").stdout
        return text if text.count("sh -c ...") >= 2 else None

    status = status_when(
        lab, nodes[0], lambda seen: sum(bool(rank["section"]) for rank in seen["ranks"]) == 2
    )
    documents = [wait_until(why, "both children"), json.dumps(status)]
    (lab.folder / "go").touch()
    documents += [node.wait().report_path.read_text() for node in nodes]
    documents.append((lab.folder / "incident.json").read_text())
    documents.append(lab.spawn(HEELER, "report", nodes[0].report_path, "--html", "-").wait().stdout)
    hidden = [*" ".join(SECRETS.values()).split(), "pw-in-a-url", "8f41c07be2", "given-as-a", "of-the-child"]
    assert not [secret for secret in hidden for document in documents if secret in document]

    report = valid(nodes[0].report)
    error = report["incidents"][-1]["culprits"][0]["error"]
    assert "postgres://me:[redacted]@db/x not-a-secret [redacted] [redacted]" in error
    assert list(report["sections"]) == ["upload [redacted]"]
    assert SECRETS["HF_TOKEN"] in nodes[0].stdout, "the workers' own output is theirs"
