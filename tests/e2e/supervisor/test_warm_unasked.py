"""Without --warm the first attempt is cold, and a restart is warm only where nothing could show it."""

import json
import os
import re
import signal
from contextlib import suppress

import pytest
from cluster.network import require_namespaces
from harness import HEELER, PATIENCE, children_of, wait_until

# It stands for one of the usual packages, and is slow only where that is measured.
HEAVY = """
    import os, time, warnings
    import dependency
    PID, SETTING = os.getpid(), os.environ.get("SETTING")
    warnings.filterwarnings("ignore", "heavy")
    while os.environ._data.get(b"HEELER_RESTART_COUNT") == b"0" and time.thread_time() < %s:
        pass
"""
LIBRARY = """
    import gc, os, sys, warnings
    def portrait():
        varying = ("HEELER_PAGE", "MASTER_PORT", "NOTIFY_SOCKET",
                   "TORCHELASTIC_RUN_ID", "TORCHELASTIC_ERROR_FILE")
        return [
            {name: name in varying or value for name, value in os.environ.items()},
            [name for name in sys.modules if name.startswith(("sympy", "dependency"))],
            gc.get_freeze_count(), gc.isenabled(),
            str(warnings.filters), os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0),
            sorted(os.listdir("/proc/self/fd")),
            [open(f"/proc/self/{name}").read() for name in ("cmdline", "oom_score_adj")],
        ]
"""
CONFIGURER = """
    import os
    def configure():
        if os.environ["HEELER_RESTART_COUNT"] == "1":
            os.environ["SETTING"] = "resumed"
"""
DEPENDENCY = """
    _names, _chosen = [], None
    class Options:
        level = 0
    def register(name):
        _names.append(name)
    def choose(name):
        global _chosen
        _chosen = name
    def raise_level():
        Options.level += 1
    def describe():
        methods = [name for name in dir(Options) if not name.startswith(("_", "level"))]
        return [*_names, _chosen, Options.level, *methods]
"""
SCRIPT = """
import os, sys, time, warnings, library
ATTEMPT, RANK = os.environ["HEELER_RESTART_COUNT"], os.environ["RANK"]
def effect():
    with open("effects", "a") as file:
        file.write(ATTEMPT + RANK + " ")
print("began\\n", end="")
warnings.filterwarnings("ignore", "script")
%s
before = library.portrait()
import sympy, json
%s
seen = [ATTEMPT, RANK, sympy.SETTING, before, library.portrait()]
print(json.dumps([sympy.PID != os.getpid(), seen]) + "\\n", end="")
while ATTEMPT == "0" and not (RANK == "0" and os.path.exists("go")):
    time.sleep(0.01)
sys.exit(ATTEMPT == "0")
"""
SPIN = "    while time.thread_time() < end: pass\ndel end"
ONLY_ONCE = "assert not hasattr(os, 'done'); os.done = True"  # As with native code.
COLD = "restarts are cold from now on: "
DEBUG = {"HEELER_DEBUG": "1"}


def prepare(lab, prologue="", heavy="", seconds=0.4, is_after_an_effect=True):
    once = "" if is_after_an_effect else ONLY_ONCE
    for name in ("effects", "go"):
        (lab.folder / name).unlink(missing_ok=True)
    lab.write("site-packages/sympy/__init__.py", HEAVY % seconds + f"    {heavy}\n    {once}")
    lab.write("site-packages/dependency.py", DEPENDENCY)
    lab.write("site-packages/configurer.py", CONFIGURER)
    lab.write("site-packages/library.py", LIBRARY)
    lab.environment["PYTHONPATH"] = str(lab.folder / "site-packages")
    around = (f"effect()\n{prologue}", "") if is_after_an_effect else (prologue, "effect()")
    return lab.write("job.py", SCRIPT % around)


def count_children(job):
    """The ranks, the server and the standbys, and not the agent's other helpers."""
    count = 0
    for child in (child for agent in children_of(job.pid) for child in children_of(agent)):
        with suppress(OSError):
            count += b"python" in os.path.basename(os.readlink(b"/proc/%d/exe" % child))
    return count


def await_standbys(job, ranks=1):
    """On a loaded machine the server rests for most of the time."""

    def is_settled():
        return count_children(job) == 2 * ranks + 1 or COLD in job.stderr or job.code is not None

    wait_until(is_settled, lambda: f"the server and its standbys from {job}", timeout=2 * PATIENCE)
    assert COLD not in job.stderr and job.code is None, job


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


@pytest.mark.parametrize("is_after_an_effect", [False, True])
def test_a_restart_is_warm_and_nothing_shows_it(lab, is_after_an_effect):
    def start(*options):
        prologue = """
import argparse, atexit, logging
argparse.ArgumentParser().parse_args()
logging.basicConfig(level="INFO")
os.environ["SETTING"] = "on"
open("settings.txt").close()
atexit.register(print, f"exit {ATTEMPT}{RANK} of the script\\n", end="")"""
        heavy = 'import atexit; atexit.register(lambda: print(f\'exit {os.environ["HEELER_RESTART_COUNT"]}'
        heavy += "{os.environ[\"RANK\"]} of the import\\n', end=''))"
        script = prepare(lab, prologue, heavy, is_after_an_effect=is_after_an_effect)
        return lab.start("--nproc-per-node=2", "--max-restarts=1", *options, script)

    lab.write("settings.txt", "")
    cold = start("--cold")
    was_warm, *expected = finish(lab, cold, 2)
    assert was_warm == [False] * 4
    warm = start()
    await_standbys(warm, 2)
    was_warm, *results = finish(lab, warm, 2)
    assert (was_warm, results) == ([False, False, True, True], expected)
    assert said(warm) == said(cold)
    for job in (cold, warm):
        assert re.findall("exit 10 of the (.*)", job.stdout) == ["import", "script"]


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
        ("", "os.environ.get('RANK')", "it reads RANK"),
        ("", "b'RANK' in os.environ._data or print('loaded')", "it prints or writes something"),
        ("import dependency; dependency.register(1)", "KNOWN = dependency._names[:]", "KNOWN comes out"),
        ("", "import signal; signal.signal(signal.SIGUSR2, print)", "it changes a signal's handler"),
        ("", "DATA = open(dependency.__file__)", "it changes the open files"),
        ("", ONLY_ONCE, "a second import raises AssertionError"),
        ("import dependency", "", "it is not the first to import dependency"),
        ("seed = hash('text')", "", "job.py uses hash"),
        ("sys.meta_path.reverse()", "", "job.py uses meta_path"),
    ],
    ids=["rank", "print", "call", "handler", "open file", "only once", "shared", "hash", "finder"],
)
def test_a_doubt_makes_the_restart_cold(lab, prologue, heavy, reason):
    job = lab.start("--max-restarts=1", prepare(lab, prologue, heavy), env={**DEBUG, "PYTHONHASHSEED": ""})
    job.wait_for_output(COLD)
    was_warm, _, effects = finish(lab, job)
    assert (was_warm, effects) == ([False, False], ["00", "10"])
    assert reason in job.stderr.partition(COLD)[2].splitlines()[0]


DEPARTURES = {
    "a variable": ("import configurer; configurer.configure()", ["resumed", None, 0]),
    "a list": ("dependency.register('new')", [None, "new", None, 0]),
    "a private global": ("dependency.choose('new')", [None, "new", 0]),
    "a class": ("dependency.raise_level()", [None, None, 1]),
    "a method": ("dependency.Options.extra = effect", [None, None, 0, "extra"]),
    "a module": (
        "sys.modules['dependency'] = type(sys)('other'); sys.modules['dependency'].describe = list",
        [None],
    ),
    "another order": ("import sympy.part; os.environ['SETTING'] = 'late'", [None, None, 0]),
}


@pytest.mark.parametrize(
    ("departure", "is_after_an_effect"),
    [*((name, True) for name in DEPARTURES), ("a variable", False), ("a list", False)],
)
def test_what_only_a_restart_does_before_an_import_counts_and_nothing_runs_twice(
    lab, departure, is_after_an_effect
):
    call, expected = DEPARTURES[departure]
    heavy = "import sympy.part; SETTING = [SETTING, *dependency.describe()]"
    script = prepare(lab, f"if ATTEMPT == '1': {call}", heavy, is_after_an_effect=is_after_an_effect)
    lab.write(script.name, f"from accelerate import dependency\n{script.read_text()}")
    lab.write("site-packages/accelerate.py", "import dependency")
    lab.write("site-packages/sympy/part.py", "")
    job = lab.start("--max-restarts=1", script)
    await_standbys(job)
    was_warm, seen, effects = finish(lab, job)
    assert (was_warm, [row[2] for row in seen]) == ([False, False], [[None, None, 0], expected])
    assert (effects, job.stdout.count("began"), job.report["restarts"]) == (["00", "10"], 2, 1)
    assert "cold" not in job.stderr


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


def test_a_sitecustomize_runs_in_each_worker_and_nowhere_else(lab):
    script = prepare(lab)
    lab.write("site-packages/sitecustomize.py", "open('effects', 'a').write('customised ')")
    was_warm, _, effects = finish(lab, lab.start("--max-restarts=1", script))
    assert (was_warm, effects) == ([False, False], ["00", "10", "customised", "customised"])


def test_a_restart_runs_the_edited_script(lab):
    job = lab.start("--max-restarts=1", prepare(lab))
    await_standbys(job)
    job.wait_for_output("]]\n")
    lab.write("job.py", SCRIPT % ("effect(); os.environ['SETTING'] = 'edited'", ""))
    was_warm, seen, effects = finish(lab, job)
    assert (was_warm, seen[1][2], effects) == ([False, False], "edited", ["00", "10"])


def await_server(job):
    def find():
        with suppress(ProcessLookupError):
            children = [child for agent in children_of(job.pid) for child in children_of(agent)]
            return next((pid for pid in children if os.sched_getscheduler(pid) == os.SCHED_BATCH), None)

    return job.wait_for(find, "a server in the background")


def test_a_restart_does_not_wait_long_for_the_server(lab):
    job = lab.start("--max-restarts=1", prepare(lab, heavy="b'RANK' in os.environ._data or time.sleep(999)"))
    await_server(job)
    assert finish(lab, job)[0] == [False, False]


def test_a_server_that_is_waited_for_finishes_all_its_imports(lab):
    script = prepare(lab, heavy="while os.sched_getscheduler(0) == os.SCHED_BATCH: time.sleep(0.01)")
    lab.write("site-packages/accelerate.py", "import os\nPID = os.getpid()")
    imports = "import sympy, json, accelerate\nprint('preloaded', accelerate.PID != os.getpid())"
    lab.write(script.name, script.read_text().replace("import sympy, json", imports))
    job = lab.start("--max-restarts=1", script)
    job.wait_for_output("]]\n")
    # As at a failure, whose own time limit a loaded machine would pass.
    os.sched_setscheduler(await_server(job), os.SCHED_OTHER, os.sched_param(0))
    await_standbys(job)
    assert finish(lab, job)[0] == [False, True]
    assert re.findall(r"preloaded (\w+)", job.stdout) == ["False", "True"]


def test_a_restart_is_cold_where_its_scout_would_cost_more_than_the_imports(lab):
    prologue = "for end in [time.thread_time() + 0.8]:\n" + SPIN
    script = prepare(lab, prologue, seconds=1.4, is_after_an_effect=False)
    job = lab.start("--max-restarts=1", script, env=DEBUG)
    job.wait_for_output(COLD + "to check the script's start takes longer")
    assert finish(lab, job)[0] == [False, False]


def test_where_the_script_departs_from_its_scout_the_job_starts_again_and_uses_no_restart(lab):
    is_no_scout = "os.readlink('/proc/self/fd/1') != os.devnull"
    prologue = f"if ATTEMPT == '1' and {is_no_scout}: os.environ['SETTING'] = 'resumed'"
    job = lab.start(
        "--nproc-per-node=2", "--max-restarts=1", prepare(lab, prologue, is_after_an_effect=False)
    )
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


TRAINING = """
    import argparse, hashlib, logging, os, sys, time
    import numpy, torch, torch.distributed as dist
    argparse.ArgumentParser().parse_args()
    logging.basicConfig(filename="log", level="INFO")
    dist.init_process_group("gloo")
    attempt = int(os.environ["HEELER_RESTART_COUNT"])
    logging.info("attempt %d", attempt)
    numpy.random.rand()
    torch.backends.mkldnn.enabled = False
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    if attempt:
        model.load_state_dict(torch.load("checkpoint"))
    if attempt == 2:
        os.environ["TORCHDYNAMO_SUPPRESS_ERRORS"] = "1"
    count_read = lambda: int(open("/proc/self/io").read().split()[1])
    was_forked = count_read() < 5e6
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(wrapped.parameters())
    open("starts", "a").write(f"{was_forked}-{count_read() < 5e6} ")
    for _ in range(5):
        optimizer.zero_grad()
        wrapped(torch.randn(4, 8) + numpy.random.rand()).square().mean().backward()
        optimizer.step()
    bits = b"".join(weights.detach().numpy().tobytes() for weights in model.parameters())
    torch.save(model.state_dict(), "checkpoint")
    print(hashlib.sha256(bits).hexdigest(), torch.rand(1).item(), torch._dynamo.config.suppress_errors)
    print(sorted(os.environ))
    if attempt < 2:
        open(f"pid{attempt}", "w").write(str(os.getpid()))
        print("saved", attempt)
        time.sleep(999)
    dist.destroy_process_group()
"""


@pytest.mark.torch
def test_training_resumes_to_the_same_bits_even_where_a_rank_imports_torchs_compiler_again(lab):
    script = lab.write("job.py", TRAINING)
    results = []
    for options in (["--cold"], []):
        job = lab.start("--nproc-per-node=1", "--max-restarts=2", "--seed=3", *options, script)
        for attempt in range(2):
            job.wait_for_output(f"saved {attempt}\n")
            if not options:
                await_standbys(job)
            lab.signal(int((lab.folder / f"pid{attempt}").read_text()), signal.SIGKILL)
        assert job.wait().code == 0, job
        results.append(job.stdout)
    assert results[0] == results[1]
    assert results[0].count(" True\n") == 1
    assert re.findall(r"attempt (\d)", (lab.folder / "log").read_text()) == ["0", "1", "2"] * 2
    assert (lab.folder / "starts").read_text().split()[3:] == ["False-False", "True-True", "True-False"]
