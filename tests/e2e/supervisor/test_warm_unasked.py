"""Without --warm the first attempt is cold, and a restart is warm only where nothing could show it."""

import json
import os
import re
import signal
import time
from contextlib import suppress

import pytest
from cluster.network import require_namespaces
from harness import HEELER, children_of

from heeler._warm.departures import OwnCode
from heeler._warm.step import Step
from heeler._warm.surroundings import Surroundings

# It stands for one of the usual packages, and is slow only where that is measured.
HEAVY = """
    import os, time, warnings
    import dependency
    PID, SETTING = os.getpid(), os.environ.get("SETTING")
    warnings.filterwarnings("ignore", "heavy")
    while os.environ._data.get(b"HEELER_RESTART_COUNT") == b"0" and time.thread_time() < %s:
        pass
"""
# Installed code may look at what the job's own could not without a cold restart.
LIBRARY = """
    import gc, os, sys, warnings
    def portrait():
        varying = ("HEELER_PAGE", "MASTER_PORT", "NOTIFY_SOCKET",
                   "TORCHELASTIC_RUN_ID", "TORCHELASTIC_ERROR_FILE")
        return [
            {name: name in varying or value for name, value in os.environ.items()},
            [name for name in sys.modules if name.startswith("sympy")], gc.get_freeze_count(), gc.isenabled(),
            str(warnings.filters), os.nice(0), os.sched_getscheduler(0), sorted(os.listdir("/proc/self/fd")),
            [open(f"/proc/self/{name}").read() for name in ("cmdline", "oom_score_adj")],
        ]
"""
CONFIGURER = """
    import os
    def configure():
        if os.environ["HEELER_RESTART_COUNT"] == "1":
            os.environ["SETTING"] = "resumed"
"""
MOVER = """
    import os
    def enter_new_folder():
        folder = "run_%d" % len(os.listdir())
        os.mkdir(folder)
        os.symlink("../go", folder + "/go")
        os.chdir(folder)
"""
DEPENDENCY = """
    _names = []
    def register(name):
        _names.append(name)
"""
SCRIPT = """
import os, sys, time, warnings, library
ATTEMPT, RANK = os.environ["HEELER_RESTART_COUNT"], os.environ["RANK"]
with open("effects", "a") as file:
    file.write(ATTEMPT + RANK + " ")
warnings.filterwarnings("ignore", "script")
%s
before = library.portrait()
import sympy, json
seen = [ATTEMPT, RANK, sympy.SETTING, before, library.portrait()]
print(json.dumps([sympy.PID != os.getpid(), seen]) + "\\n", end="")
while ATTEMPT == "0" and not (RANK == "0" and os.path.exists("go")):
    time.sleep(0.01)
sys.exit(ATTEMPT == "0")
"""
SPIN = "    while time.thread_time() < end: pass\ndel end"
COLD = "restarts are cold from now on: "
DEBUG = {"HEELER_DEBUG": "1"}


def prepare(lab, prologue="", heavy="", seconds=0.4):
    for name in ("effects", "go"):
        (lab.folder / name).unlink(missing_ok=True)
    lab.write("site-packages/sympy/__init__.py", HEAVY % seconds + f"    {heavy}")
    lab.write("site-packages/dependency.py", DEPENDENCY)
    lab.write("site-packages/configurer.py", CONFIGURER)
    lab.write("site-packages/mover.py", MOVER)
    lab.write("site-packages/library.py", LIBRARY)
    lab.environment["PYTHONPATH"] = str(lab.folder / "site-packages")
    return lab.write("job.py", SCRIPT % prologue)


def count_children(job):
    """The ranks, the server and the standbys, and not the agent's other helpers."""
    count = 0
    for child in (child for agent in children_of(job.pid) for child in children_of(agent)):
        with suppress(OSError):
            count += b"python" in os.path.basename(os.readlink(b"/proc/%d/exe" % child))
    return count


def await_standbys(job, ranks=1):
    job.wait_for(lambda: count_children(job) == 2 * ranks + 1, "the server and its standbys")


def finish(lab, job, ranks=1):
    """Fail the first attempt. Return which workers were warm, and all that they saw and did."""
    job.wait_for(lambda: job.stdout.count("]]\n") == ranks, "the first attempt's imports")
    lab.write("go", "")
    assert job.wait().code == 0, job
    assert lab.processes() == []
    rows = [json.loads(line) for line in job.stdout.splitlines() if line.startswith("[")]
    rows.sort(key=lambda row: row[1][:2])
    effects = sorted((lab.folder / "effects").read_text().split())
    return [warm for warm, _ in rows], [seen for _, seen in rows], effects


def said(job):
    return [re.sub(r"\(\w+ +\d+ [\d:]+\)", "", line) for line in re.findall("^heeler.*", job.stderr, re.M)]


def test_a_restart_is_warm_and_nothing_shows_it(lab):
    options = "--nproc-per-node=2", "--max-restarts=1"
    prologue = "os.environ['SETTING'] = 'on'"
    cold = lab.start(*options, "--cold", prepare(lab, prologue))
    was_warm, *expected = finish(lab, cold, 2)
    assert was_warm == [False] * 4
    warm = lab.start(*options, prepare(lab, prologue))
    await_standbys(warm, 2)
    was_warm, *results = finish(lab, warm, 2)
    assert (was_warm, results) == ([False, False, True, True], expected)
    assert said(warm) == said(cold)


@pytest.mark.parametrize(
    ("options", "env", "seconds"),
    [
        (["--max-restarts=1"], {}, 0),
        (["--max-restarts=1"], {"HEELER_COLD": "1"}, 0.4),
        (["--max-restarts=1", "--no-hooks"], {}, 0.4),
        ([], {}, 0.4),
    ],
    ids=["nothing heavy", "turned off", "no hooks", "no restarts"],
)
def test_there_is_no_server_with(lab, options, env, seconds):
    job = lab.start(*options, prepare(lab, seconds=seconds), env=env)
    job.wait_for_output("]]\n")
    assert lab.heeler("status", job.pid).code == 0  # The agent has heard all that came before.
    assert count_children(job) == 1


def test_the_first_attempt_imports_only_what_a_cold_one_does(lab):
    script = lab.write("job.py", "import sys; print([m for m in sys.modules if not m.startswith('_heeler')])")
    followed, alone = (lab.run("--max-restarts=1", *more, script) for more in ([], ["--cold"]))
    assert (followed.code, followed.stdout, followed.stderr) == (0, alone.stdout, "")


@pytest.mark.parametrize(
    ("prologue", "heavy", "reason"),
    [
        ("if ATTEMPT == '1': os.environ['SETTING'] = 'resumed'", "", "job.py:6 may set SETTING otherwise"),
        ("", "os.environ.get('RANK')", "it reads RANK"),
        ("", "b'RANK' in os.environ._data or print('loaded')", "it prints or writes something"),
        ("import configurer; configurer.configure()", "", "configurer.py:4 may set SETTING otherwise"),
        ("import mover; mover.enter_new_folder()", "", "mover.py:6 may use os.chdir otherwise"),
        ("import dependency; dependency.register(1)", "KNOWN = dependency._names[:]", "KNOWN comes out"),
        ("", "import signal; signal.signal(signal.SIGUSR2, print)", "it changes a signal's handler"),
        ("", "DATA = open(dependency.__file__)", "it changes the open files"),
    ],
    ids=[
        "a branch",
        "the rank",
        "a print",
        "a library",
        "a new folder",
        "a call",
        "a handler",
        "an open file",
    ],
)
def test_a_doubt_makes_the_restart_cold(lab, prologue, heavy, reason):
    job = lab.start("--max-restarts=1", prepare(lab, prologue, heavy), env=DEBUG)
    job.wait_for_output(COLD)
    was_warm, seen, effects = finish(lab, job)
    assert (was_warm, effects) == ([False, False], ["00", "10"])
    assert seen[1][2] == ("resumed" if "SETTING" in reason else None)
    assert reason in job.stderr.partition(COLD)[2].splitlines()[0]


def test_what_an_import_shows_only_under_the_scripts_filters_is_shown_again(lab):
    heavy = "warnings.warn('old', DeprecationWarning)"
    job = lab.start("--max-restarts=1", prepare(lab, "warnings.simplefilter('always')", heavy))
    assert finish(lab, job)[0] == [False, False]
    assert job.stderr.count("DeprecationWarning: old") >= 2


def test_a_quick_part_is_preloaded_as_things_were_where_the_script_imports_it(lab):
    script = prepare(lab, "import sympy, sympy.quick\nos.environ['LATER'] = 'on'\nimport sympy.slow")
    lab.write("site-packages/sympy/quick.py", "")
    slow = "import os, time, sympy.quick\nLATER = os.environ.get('LATER')\n"
    lab.write("site-packages/sympy/slow.py", slow + "for end in [time.thread_time() + 0.1]:\n" + SPIN)
    job = lab.start("--max-restarts=1", script)
    job.wait_for_output("]]\n")
    await_standbys(job)
    was_warm, _, effects = finish(lab, job)
    assert (was_warm, effects) == ([False, True], ["00", "10"])


def test_an_import_sets_up_its_loggers_after_what_the_script_has_done_to_them(lab):
    prologue = (
        "import logging.config; logging.config.dictConfig({'version': 1})\n"
        "logging.getLogger('sympy').setLevel('ERROR')\n"
        "muted = logging.getLogger('muted'); muted.disabled = True\n"
        "import sympy; sympy.LOG.warning('heard'); sympy.OTHER.warning('heard'); muted.warning('heard')"
    )
    heavy = "from logging import getLogger as get; LOG, OTHER = get('sympy'), get('other'); get('muted')"
    heavy += "; LOG.setLevel('INFO')"
    job = lab.start("--max-restarts=1", prepare(lab, prologue, heavy))
    await_standbys(job)
    assert finish(lab, job)[0] == [False, True]
    assert job.stderr.splitlines().count("heard") == 4


def test_the_first_attempt_can_free_what_a_library_has_held(lab):
    script = prepare(lab)
    lab.write("site-packages/holder.py", "_held = None")
    source = """
        import weakref, holder
        class Model: pass
        holder._held = Model()
        model = weakref.ref(holder._held)
        import sympy
        holder._held = None
        print(model())
    """
    assert lab.run("--max-restarts=1", lab.write(script.name, source)).stdout == "None\n"


def test_code_in_a_pth_file_and_a_new_package_make_the_restart_cold(lab):
    job = lab.start("--max-restarts=1", prepare(lab))
    await_standbys(job)
    lab.write("site-packages/optional-1.0.dist-info/METADATA", "")
    assert finish(lab, job)[0] == [False, False]
    lab.write("site-packages/profiler.pth", "import dependency")
    job = lab.start("--max-restarts=1", prepare(lab))
    job.wait_for_output("]]\n")
    assert lab.heeler("status", job.pid).code == 0
    assert count_children(job) == 1
    assert finish(lab, job)[0] == [False, False]


def test_what_is_imported_only_in_a_branch_may_not_be_imported_there_again(lab):
    settings = lab.write("settings.py", "import os\nos.environ['READ'] = 'on'")
    script = lab.write("job.py", "import torch\nif fresh: import settings, torch.nn, transformers")
    seen = Surroundings([str(lab.folder)], "/", code=[str(script), str(settings)], began=time.time_ns())
    step = Step("torch", seen, is_a_guess=False)
    step.variables = {"READ"}
    code = OwnCode()
    code.read(seen)
    assert "may set READ" in code.find_objection([step])
    assert [code.is_in_a_branch(name) for name in ("torch", "transformers", "numpy")] == [False, True, False]


def test_a_sitecustomize_runs_in_each_worker_and_nowhere_else(lab):
    script = prepare(lab)
    lab.write("site-packages/sitecustomize.py", "open('effects', 'a').write('customised ')")
    was_warm, _, effects = finish(lab, lab.start("--max-restarts=1", script))
    assert (was_warm, effects) == ([False, False], ["00", "10", "customised", "customised"])


def test_an_edit_makes_the_restart_cold(lab):
    job = lab.start("--max-restarts=1", prepare(lab))
    await_standbys(job)
    lab.write("job.py", SCRIPT % "os.environ['SETTING'] = 'edited'")
    was_warm, seen, effects = finish(lab, job)
    assert (was_warm, seen[1][2], effects) == ([False, False], "edited", ["00", "10"])


def test_a_restart_does_not_wait_long_for_the_server(lab):
    job = lab.start("--max-restarts=1", prepare(lab, heavy="b'RANK' in os.environ._data or time.sleep(999)"))

    def has_server():
        with suppress(ProcessLookupError):
            children = [child for agent in children_of(job.pid) for child in children_of(agent)]
            return os.SCHED_BATCH in map(os.sched_getscheduler, children)

    job.wait_for(has_server, "a server in the background")
    assert finish(lab, job)[0] == [False, False]


def test_where_a_library_that_was_never_seen_departs_the_job_starts_again_and_uses_no_restart(lab):
    prologue = "if ATTEMPT == '1': import configurer; configurer.configure()"
    job = lab.start("--nproc-per-node=2", "--max-restarts=1", prepare(lab, prologue))
    await_standbys(job, 2)
    was_warm, seen, _ = finish(lab, job, 2)
    assert (any(was_warm), [row[2] for row in seen]) == (False, [None, None, "resumed", "resumed"])
    assert (job.report["restarts"], len(job.incidents)) == (1, 1)
    assert "having the job started again, cold: the preloaded sympy does not fit" in job.stderr


@pytest.mark.parametrize(("at_first", "reason"), [(1.5, "too short"), (8, "has become short")])
def test_the_server_gives_way_where_memory_is_short(lab, at_first, reason):
    def leave_free(gibibytes):
        with (lab.folder / "meminfo").open("r+") as file:
            file.write(f"MemTotal: {10 << 20} kB\nMemAvailable: {int(gibibytes * 2**20):9} kB\n")

    require_namespaces()
    lab.write("meminfo", "")
    leave_free(at_first)
    command = f"mount --bind meminfo /proc/meminfo && exec {HEELER} run --max-restarts=1 {prepare(lab)}"
    job = lab.spawn("unshare", "--mount", "sh", "-c", command, env=DEBUG)
    if at_first == 8:
        await_standbys(job)
        leave_free(0.5)
    job.wait_for_output(reason)
    job.wait_for(lambda: count_children(job) == 1, "the server and its standby to go")
    assert finish(lab, job)[0] == [False, False]


HARMLESS = [
    "os.environ['READ'] = 'on'",
    "if __name__ == '__main__': os.environ.setdefault('READ', 'on')",
    "def main(): os.environ['UNREAD'] = sys.argv[1]; os.environ.update({'A': 1}, B=2)",
    "print(os.environ['READ'], os.environ.get('READ'), dict(os.environ), sys.path[0], 'x' in os.environ)",
    "sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))",
    "ROOT = str(Path(__file__).resolve().parents[1])\nif ROOT not in sys.path: sys.path.append(ROOT)",
    "os.chdir(os.path.dirname(__file__))",
    "def main(): torch.backends.cudnn.benchmark = True; model.weight = 1; sys.excepthook = print",
    "import config\ndef main(): config.rate = 1",
    "class Key:\n  def __hash__(self): return hash(self.name)",
    "sys.modules[__name__]",
    "torch.register(1)\ndef save():\n  if due: torch.save(1)\nimport transformers\nif due: torch.save(1)",
    "os.remove(name); total = torch.ops.aten.add(1, 2); names.append(1)",
]
DOUBTFUL = [
    "if resumed: os.environ['READ'] = 'on'",
    "os.environ['READ'] = os.environ['RANK']",
    "os.environ['READ'] = os.environ.get('RANK')",
    "os.environ['READ'] = os.getenv('RANK')",
    "VALUE = 'a'\nif resumed: VALUE = 'b'\nos.environ['READ'] = VALUE",
    "from os import environ as e\ndef main(): del e['READ']",
    "from os import *\ndef main(): environ['READ'] = 'on'",
    "def main(): os.putenv('READ', 'on')",
    "def main(): os.environ.update(READ='on')",
    "def main(): os.environ.update(**settings)",
    "def main(): os.environ[name] = 'on'",
    "variables = os.environ",
    "def main(): sys.path += ['more']",
    "os.chdir(sys.argv[1])",
    "torch.set_default_dtype(torch.float64)",
    "torch.nn.Module.forward = print",
    "setattr(torch.Tensor, 'name', 1)",
    "torch.registry['mine'] = 1",
    "if resumed: torch.registry.add('mine')",
    "if resumed: torch.register('mine')\nimport transformers",
    "sys.stdout = Tee()",
    "print('torch' in sys.modules)",
    "seed = hash('text')",
    "if resumed: import settings",
    "def broken(:",
]


@pytest.mark.parametrize("source", HARMLESS + DOUBTFUL)
def test_the_jobs_code_is_read_for_what_a_restart_may_do_otherwise(lab, monkeypatch, source):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    lab.write("settings.py", "import os\nos.environ['READ'] = 'on'")
    script = lab.write("job.py", f"import os, sys, torch\nfrom pathlib import Path\n{source}")
    seen = Surroundings([str(lab.folder)], str(lab.folder), code=[str(script)], began=time.time_ns())
    step = Step("torch", seen, is_a_guess=False)
    step.variables, step.at_hand = {"READ"}, {"os", "sys", "torch"}
    code = OwnCode()
    code.read(seen)
    objection = code.find_objection([step])
    assert (objection is not None) == (source in DOUBTFUL), objection


TRAINING = """
    import hashlib, os, sys, time
    import numpy, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    attempt, rank = os.environ["HEELER_RESTART_COUNT"], dist.get_rank()
    torch.backends.mkldnn.enabled = False
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    if attempt == "1":
        model.load_state_dict(torch.load("checkpoint"))
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(wrapped.parameters())
    for _ in range(5):
        optimizer.zero_grad()
        wrapped(torch.randn(4, 8) + numpy.random.rand()).square().mean().backward()
        optimizer.step()
    bits = b"".join(weights.detach().numpy().tobytes() for weights in model.parameters())
    if attempt == "0":
        rank or torch.save(model.state_dict(), "checkpoint")
        print(f"saved {os.getpid()}\\n", end="")
        time.sleep(999)
    print(f"{rank} {hashlib.sha256(bits).hexdigest()} {torch.rand(1).item()} {sorted(os.environ)}\\n", end="")
    open(f"read{rank}", "w").write(open("/proc/self/io").read().split()[1])
    dist.destroy_process_group()
"""


@pytest.mark.torch
def test_training_resumes_to_the_same_bits(lab):
    script = lab.write("job.py", TRAINING)
    results, bytes_read = [], []
    for options in (["--cold"], []):
        job = lab.start("--nproc-per-node=1", "--max-restarts=1", "--seed=3", *options, script)
        job.wait_for_output("saved")
        if not options:
            await_standbys(job)
        lab.signal(int(job.stdout.split()[1]), signal.SIGKILL)
        assert job.wait().code == 0, job
        results.append(job.stdout.splitlines()[1:])
        bytes_read.append(int((lab.folder / "read0").read_text()))
    assert results[0] == results[1] != []
    assert bytes_read[1] < bytes_read[0] / 2  # It did not read torch's modules.
