"""heeler.keep() and kept.loop() on plain values, with no torch."""

import json
import signal
import textwrap

import pytest

EVERY_STEP = ["--keep-every", 1]
PRELUDE = """
import json, os, random, signal, sys
from pathlib import Path
import heeler

ATTEMPT, RANK = int(os.environ.get("HEELER_RESTART_COUNT", 0)), int(os.environ.get("RANK", 0))

def die_at(*places):
    kills = json.loads(os.environ.get("KILLS", "[]"))
    if RANK == 0 and ATTEMPT < len(kills) and kills[ATTEMPT] == list(places):
        signal.raise_signal(signal.SIGKILL)
"""


def script(lab, source):
    return lab.write("train.py", PRELUDE + textwrap.dedent(source))


def killed(lab, train, kills, *options):
    job = lab.run(
        *EVERY_STEP, "--max-restarts", len(kills), *options, train, env={"KILLS": json.dumps(kills)}
    )
    assert (job.code, job.report["restarts"]) == (0, len(kills)), job
    return job


def resumptions(job):
    return [attempt.get("resumed") for attempt in job.report["attempts"][1:]]


LOOPS = """
    random.seed(RANK)
    state, drawn = {"sum": 0.0}, []
    kept = heeler.keep(state, drawn)
    salt = random.random()

    def visit(*place):
        die_at(*place)
        state["sum"] += random.random() * salt
        drawn.append([*place, kept.step])

    for index in kept.loop(range(4)):
        visit("warm", index)
    for epoch in kept.loop(range(3)):
        order = random.sample(range(100), 5)
        state["sum"] /= 2
        for index, item in kept.loop(enumerate(order)):
            visit("train", epoch, index)
            drawn.append(item)
        chosen = random.sample(range(100), 9)
        for index, item in kept.loop(enumerate(chosen)):
            if index == 4:
                break
            visit("check", epoch, index)
            drawn.append(item)
    assert "torch" not in sys.modules
    Path(f"result{RANK}").write_text(json.dumps([state, drawn, kept.step, random.random()]))
"""


def test_outside_heeler_a_loop_only_iterates_and_counts(lab):
    train = script(
        lab,
        """
        kept = heeler.keep({})
        print([(a, b) for a in kept.loop("xy") for b in kept.loop(range(2))], kept.step, kept.resumed)
        """,
    )
    done = lab.python(train)
    assert (done.stdout, done.stderr) == ("[('x', 0), ('x', 1), ('y', 0), ('y', 1)] 4 False\n", "")


def test_nested_and_successive_loops_go_on_as_if_nothing_had_happened(lab):
    train = script(lab, LOOPS)
    calm = []
    for rank in range(2):
        assert lab.python(train, env={"RANK": rank}).code == 0
        calm.append((lab.folder / f"result{rank}").read_text())
        (lab.folder / f"result{rank}").unlink()
    kills = [["warm", 3], ["train", 0, 2], ["check", 0, 1], ["train", 1, 0], ["check", 1, 3], ["train", 2, 4]]
    job = killed(lab, train, kills, "--nproc-per-node", 2)
    assert [(lab.folder / f"result{rank}").read_text() for rank in range(2)] == calm
    for resumed, finished in zip(resumptions(job), [3, 6, 10, 13, 21, 26]):
        assert (resumed["from"], resumed["exact"]) == ("memory", True)
        assert finished - 1 <= resumed["step"] <= finished
    assert "warning" not in job.stderr


def test_a_loop_that_the_script_now_leaves_out_does_not_shift_the_others(lab):
    train = script(
        lab,
        """
        seen = []
        kept = heeler.keep(seen)
        if not kept.resumed:
            for letter in kept.loop("ab"):
                seen.append(letter)
        for number in kept.loop(range(6)):
            die_at(number)
            seen.append(number)
        print(seen)
        """,
    )
    assert killed(lab, train, [[4]]).stdout == "['a', 'b', 0, 1, 2, 3, 4, 5]\n"


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        ("enumerate(kept.loop(range(9)))", "enumerate() is around kept.loop"),
        ("enumerate(tqdm(kept.loop(range(9)), disable=True))", "enumerate() is around kept.loop"),
        ("zip(range(9), kept.loop(range(9)))", "zip() is around kept.loop"),
        ("ahead(kept.loop(zip(range(9), range(9))))", "ahead() is around kept.loop"),
        ("tqdm(kept.loop(zip(range(9), range(9))), disable=True)", None),
        ("kept.loop(enumerate(tqdm(range(9), disable=True)))", None),
    ],
)
def test_numbers_that_begin_anew_around_a_loop_are_not_called_exact(lab, items, reason):
    train = script(
        lab,
        f"""
        from tqdm import tqdm

        def ahead(items):
            held = next(items)
            for item in items:
                yield held
                held = item
            yield held

        pairs = []
        kept = heeler.keep(pairs)
        for number, item in {items}:
            die_at(item)
            pairs.append(number == item)
        print(pairs == [True] * 9)
        """,
    )
    job = killed(lab, train, [[5]])
    [resumed] = resumptions(job)
    assert (job.stdout, resumed["exact"]) == (f"{not reason}\n", not reason)
    assert not reason or reason in resumed["reason"]


ITERATORS = {
    "next": ("items = iter(range(99))", "range(4)", "next(items)", "the iterator in `items`"),
    "generator": ("items = (n for n in range(99))", "range(4)", "next(items)", "the iterator in `items`"),
    "attribute": ("feed = Feed()", "range(4)", "feed.take()", "the iterator in `feed`"),
    "carried": ("items = iter(range(99))", "itertools.islice(items, 4)", "item", "an earlier loop left it"),
    "draws": ("own = random.Random(0)", "range(4)", "own.random()", "the generator in `own`"),
    "drew": ("own = random.Random(0); own.random()", "range(4)", "item", None),
    "idle": ("items = iter(range(99)); next(items)", "range(4)", "item", None),
    "given": ("", "(items := enumerate(iter('abcd')))", "item[0]", None),
}


@pytest.mark.parametrize(("setup", "items", "take", "reason"), ITERATORS.values(), ids=ITERATORS)
def test_a_resume_is_called_exact_only_if_no_iterator_began_anew(lab, setup, items, take, reason):
    train = script(
        lab,
        f"""
        import itertools

        class Feed:
            items = None
            def take(self):
                self.items = self.items or itertools.count()
                return next(self.items)

        def main():
            seen = []
            kept = heeler.keep(seen)
            {setup}
            epochs = kept.loop(range(3))
            for epoch in epochs:
                for item in kept.loop({items}):
                    die_at(kept.step)
                    seen.append({take})
            print(seen)

        main()
        """,
    )
    job = killed(lab, train, [[7]])
    [resumed] = resumptions(job)
    assert resumed["exact"] == (job.stdout == lab.python(train).stdout) == (not reason), job
    assert not reason or reason in resumed["reason"]


def test_a_range_that_begins_at_the_kept_step_skips_nothing(lab):
    train = script(
        lab,
        """
        seen = []
        kept = heeler.keep(seen)
        for step in kept.loop(range(kept.step, 12)):
            die_at(step)
            seen.append(step)
        print(seen)
        """,
    )
    job = killed(lab, train, [[4], [9]])
    assert job.stdout == f"{list(range(12))}\n" and all(each["exact"] for each in resumptions(job))


def test_a_loop_over_a_kept_list_that_is_shuffled_in_place(lab):
    train = script(
        lab,
        """
        random.seed(0)
        data, seen = list(range(8)), []
        kept = heeler.keep(data, seen)
        for epoch in kept.loop(range(3)):
            random.shuffle(data)
            for item in kept.loop(data):
                die_at(kept.step)
                seen.append(item)
        print(seen)
        """,
    )
    assert killed(lab, train, [[11]]).stdout == lab.python(train).stdout


def test_a_new_loop_that_takes_the_kept_position_is_not_called_exact(lab):
    train = script(
        lab,
        """
        kept = heeler.keep({})
        if ATTEMPT:
            list(kept.loop(range(20)))
        for step in kept.loop(range(9)):
            die_at(step)
        """,
    )
    [resumed] = resumptions(killed(lab, train, [[5]]))
    assert not resumed["exact"] and "another line and length" in resumed["reason"]


def test_keeping_shows_no_progress_for_a_job_that_shows_none(lab):
    """Or else the silence that follows would be taken for a hang."""
    train = script(
        lab,
        """
        for step in heeler.keep({}).loop(range(9)):
            die_at(step)
        print("done", flush=True)
        signal.pause()
        """,
    )
    job = lab.start(*EVERY_STEP, "--max-restarts=1", train, env={"KILLS": "[[5]]"})
    job.wait_for_output("done\n")
    [rank] = json.loads(lab.heeler("why", "--json", job.pid).stdout)["snapshot"]["ranks"]
    assert rank["batches"] == 0


def test_a_trainers_things_are_freed_once_it_is_done(lab):
    train = script(
        lab,
        """
        import gc, weakref, numpy
        from heeler._hooks.keep import belongings, frameworks

        def fit(weights):
            run = frameworks.start_run(belongings.Belongings((weights,)), *frameworks.enlist_trainer(0), 0)
            for _ in range(3):
                run.begin_epoch()
            run.close()
            return weakref.ref(weights)

        weights = fit(numpy.zeros(3))
        gc.collect()
        print(weights())
        """,
    )
    assert lab.run(*EVERY_STEP, train).stdout == "None\n"


def test_values_come_back_with_their_types_and_in_place(lab):
    train = script(
        lab,
        """
        import collections, numpy

        def values():
            return {
                "scalars": [None, True, 2**80, 0.1, -0.0, "\\u00e9\\n", b"\\0\\xff", Path("a/b")],
                ("a", 1): {3: (1, [2]), None: {4}, "$": frozenset("x")},
                "window": collections.deque([1, 2], maxlen=2),
                "counts": collections.Counter("aab"),
                "lists": collections.defaultdict(list, a=[1]),
                "arrays": [numpy.arange(6, dtype="int16").reshape(2, 3).T, numpy.float32(0.5)],
                "empty": numpy.zeros(0),
            }

        class Counter:
            count = 0
            def state_dict(self): return {"count": self.count}
            def load_state_dict(self, state): self.count = state["count"]

        inner, weights, counter, own = [], numpy.zeros(2), Counter(), numpy.random.default_rng(ATTEMPT)
        state = {"inner": inner, "weights": weights, "gone": 1}
        kept = heeler.keep(state, counter, own)
        assert kept.resumed == (ATTEMPT > 0) and counter.count == kept.step
        for step in kept.loop(range(6)):
            die_at(step)
            if step == 0:
                state.update(values())
                del state["gone"]
            inner.append(own.random())
            weights += 1
            counter.count += 1
        assert repr({key: state[key] for key in values()}) == repr(values())
        assert inner == list(numpy.random.default_rng(0).random(6)) and state["inner"] is inner
        print(weights, counter.count, "gone" in state)
        """,
    )
    job = killed(lab, train, [[4]])
    assert (job.stdout, resumptions(job)[0]["exact"]) == ("[6. 6.] 6 False\n", True)


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        ("{'log': [1, sys.stdout]}", "dict.log.1 cannot be kept: it is of the type TextIOWrapper"),
        ("{}, 7", "argument 2 of keep() cannot be kept: it is of the type int"),
    ],
)
def test_keep_names_what_it_cannot_keep(lab, thing, message):
    job = lab.run(script(lab, f"heeler.keep({thing})"))
    assert job.code == 1 and message in job.stderr, job


def test_a_value_that_comes_later_and_cannot_be_kept_does_not_end_the_job(lab):
    train = script(
        lab,
        """
        state = {}
        kept = heeler.keep(state)
        for step in kept.loop(range(40)):
            die_at(step)
            state["file"] = sys.stdout if step < 3 else None
        """,
    )
    job = killed(lab, train, [[30]])
    [warning] = [line for line in job.stderr.splitlines() if line.startswith("heeler: warning")]
    assert warning.endswith("dict.file cannot be kept: it is of the type TextIOWrapper")
    assert resumptions(job)[0]["step"] >= 29


@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        ("state", "state, []", "list is missing in it, and a list here"),
        ("state, {'w': numpy.zeros(2)}", "state, {'w': numpy.zeros(3)}", "dict.w is float64[2] in it"),
    ],
)
def test_the_state_of_other_things_is_refused_before_anything_changes(lab, first, second, difference):
    train = script(
        lab,
        f"""
        import numpy

        class State:
            def state_dict(self): return {{}}
            def load_state_dict(self, state): Path("changed").touch()

        state = State()
        kept = heeler.keep({second}) if ATTEMPT else heeler.keep({first})
        for step in kept.loop(range(9)):
            die_at(step)
        """,
    )
    job = lab.run(*EVERY_STEP, "--max-restarts", 5, train, env={"KILLS": "[[5]]"})
    assert job.code != 0 and difference in job.stderr, job
    assert job.report["restarts"] == 1 and not (lab.folder / "changed").exists()


def test_a_later_call_of_keep_gets_its_own_state(lab):
    train = script(
        lab,
        """
        for fold in range(2):
            seen = []
            kept = heeler.keep(seen)
            print(fold, kept.resumed, flush=True)
            for step in kept.loop(range(6)):
                die_at(fold, step)
                seen.append(step)
            assert seen == list(range(6)) and kept.step == 6
        """,
    )
    job = killed(lab, train, [[1, 4]])
    assert job.stdout == "0 False\n1 False\n0 False\n1 True\n"


def test_ranks_with_loops_of_different_lengths_all_finish(lab):
    train = script(
        lab,
        """
        kept = heeler.keep({})
        for step in kept.loop(range(3 + 50 * RANK)):
            pass
        print(kept.step)
        """,
    )
    job = lab.run(*EVERY_STEP, "--nproc-per-node", 2, train)
    assert (job.code, sorted(job.stdout.split())) == (0, ["3", "53"]), job


def test_a_rank_that_waits_for_another_handles_signals(lab):
    train = script(
        lab,
        """
        class Alarm(Exception):
            pass

        def ring(*_):
            raise Alarm

        kept = heeler.keep({})
        if RANK == 1:
            while not Path("rung").exists():
                signal.sigtimedwait([], 0.02)
            sys.exit()
        signal.signal(signal.SIGUSR1, ring)
        try:
            for step in kept.loop(range(10**9)):
                if step == 1:
                    print(os.getpid(), flush=True)
        except Alarm:
            Path("rung").touch()
        """,
    )
    job = lab.start(*EVERY_STEP, "--nproc-per-node", 2, train)
    job.wait_for_output("\n")
    lab.signal(int(job.wait_for(lambda: job.stdout, "a pid")), signal.SIGUSR1)
    assert job.wait().code == 0 and "warning" not in job.stderr, job


@pytest.mark.parametrize(("dtype", "place"), [("float16", 0), ("float32", 500), ("float64", 1000)])
def test_one_value_that_is_not_finite_is_found(lab, dtype, place):
    train = script(
        lab,
        f"""
        import numpy
        weights = numpy.full(1001, -numpy.finfo("{dtype}").max)
        kept = heeler.keep(numpy.zeros(3, "{dtype}"), weights)
        print(kept.step, flush=True)
        for step in kept.loop(range(9)):
            die_at(step)
            if step == 4 and not ATTEMPT:
                weights[{place}] = numpy.inf
        """,
    )
    assert killed(lab, train, [[8]]).stdout == "0\n4\n"


def test_a_piece_opens_with_safetensors_and_a_damaged_one_is_refused(lab):
    train = script(
        lab,
        """
        import numpy
        state = {"flags": numpy.ones(3, bool), "weights": numpy.zeros((2, 2))}
        kept = heeler.keep(state)
        for step in kept.loop(range(9)):
            die_at(step)
            state["weights"] += 1
        """,
    )
    lab.run(*EVERY_STEP, "--keep-dir", "kept", train, env={"KILLS": "[[5]]"})
    [piece] = (lab.folder / "kept").rglob("*.safetensors")
    reader = lab.write(
        "reader.py",
        """
        import os, sys, safetensors
        from heeler._hooks.keep import _native, image

        with safetensors.safe_open(sys.argv[1], "numpy") as piece:
            metadata = piece.metadata()
            print(metadata["version"], piece.get_tensor("dict.weights").sum() / int(metadata["step"]))

        whole = open(sys.argv[1], "rb").read()
        _native.open_piece = lambda _: os.open("damaged", os.O_RDONLY)
        edited = whole.replace(b"[2, 2]", b"[2, 9]"), whole.replace(b'"1"', b'"2"', 1)
        for damaged in (whole[:-1], whole[:20], *edited):
            with open("damaged", "wb") as file:
                file.write(damaged)
            try:
                image.Piece(0)
            except RuntimeError as error:
                print(error)
        """,
    )
    lines = lab.python(reader, piece).stdout.splitlines()
    assert lines[0] == "1 4.0" and lines[1].startswith("it is damaged"), lines
    assert lines[2:] == [
        "it is damaged: its header does not fit in it",
        "it is damaged: dict.weights does not fit in it",
        "its format is version 2, and not 1",
    ]
