"""Saves that run again on the way back to the kept step leave the earlier checkpoints as they were."""

import json
import pickle
import shutil
import signal
import subprocess
import tempfile
import textwrap
from pathlib import Path

import pytest
from harness import children_of, free_port
from keep.test_loop import EVERY_STEP, killed, resumptions, script

# Each save has the attempt in it, so that no repeat has the same bytes.
EPOCHS = """
import pickle, shutil, tempfile

out = Path(os.environ.get("OUT", "out"))
out.mkdir(exist_ok=True)
state = {"weight": 0}
kept = heeler.keep(state)

def save(path):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(pickle.dumps((state["weight"], ATTEMPT)))

def load(path):
    return pickle.loads(Path(path).read_bytes())

def note_files(name):
    files = (path for path in out.rglob("*") if not path.is_dir() or path.is_symlink())
    seen = {
        str(path.relative_to(out)): os.readlink(path) if path.is_symlink() else path.read_bytes().hex()
        for path in files
    }
    if RANK == 0:
        with open(f"{name}.jsonl", "a") as notes:
            print(json.dumps(seen), file=notes)

def train():
    for _ in kept.loop(range(4)):
        if ATTEMPT and not hasattr(train, "has_arrived"):
            train.has_arrived = True
            note_files("arrived")
        die_at(kept.step)
        state["weight"] += 1

if ATTEMPT or kept.resumed:
    note_files("began")
"""


def epochs(lab, source):
    return script(lab, EPOCHS + textwrap.dedent(source))


def noted(lab, name):
    return [json.loads(line) for line in (lab.folder / f"{name}.jsonl").read_text().splitlines()]


def assert_unchanged(lab):
    first, *later = noted(lab, "began") + noted(lab, "arrived")
    assert first and later
    for each in later:
        assert each == first


def weights(path):
    return pickle.loads(Path(path).read_bytes())[0]


def stashes(folder):
    return sorted(folder.glob(".heeler-stash-*"))


def aside(folder):
    return {path.name: path for path in folder.glob(".heeler-aside-*/**/*") if not path.is_dir()}


def preload(lab, source):
    source = lab.write("shim.c", source)
    subprocess.run(["cc", "-shared", "-fPIC", "-w", "-o", lab.folder / "shim.so", source], check=True)
    lab.environment["LD_PRELOAD"] = str(lab.folder / "shim.so")


def test_every_way_of_saving_and_rotating(lab):
    train = epochs(
        lab,
        """
        log, stream = open("train.log", "w"), open("samples.pkl", "wb", buffering=0)
        Path("config.json").write_text(str(ATTEMPT))
        Path("stop").unlink(missing_ok=True)
        Path("stop").touch() if not ATTEMPT else None
        for epoch in range(5):
            train()
            save(out / f"plain{epoch}.pkl")
            assert pickle.loads((out / f"plain{epoch}.pkl").read_bytes()) == (state["weight"], ATTEMPT)
            (out / f"scores{epoch}.json").write_text(json.dumps([state, ATTEMPT]))
            with tempfile.NamedTemporaryFile(dir=out, delete=False) as file:
                save(file.name)
            os.replace(file.name, out / "best.pt")
            save("elsewhere")
            shutil.move("elsewhere", out / f"moved{epoch}.pt")

            save(out / "tmp/model.pt")
            (out / "tmp/merges.txt").write_text(str(ATTEMPT))
            shutil.rmtree(out / f"epoch{epoch}", ignore_errors=True)
            os.rename(out / "tmp", out / f"epoch{epoch}")
            shutil.rmtree(out / f"epoch{epoch - 2}", ignore_errors=True)
            (out / "newest").unlink(missing_ok=True)
            (out / "newest").symlink_to(f"epoch{epoch}")

            save(out / f"aged/{epoch}.pt")
            for path in sorted((out / "aged").iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-2]:
                path.unlink()
            if (out / "ring.pt").exists():
                os.replace(out / "ring.pt", out / "ring.old")
            save(out / "ring.pt")

            print(epoch, file=log, flush=True)
            pickle.dump(epoch + ATTEMPT, stream)
            with open("history.csv", "a") as history:
                history.write(str(epoch))
        """,
    )
    job = killed(lab, train, [[15]])
    assert_unchanged(lab)
    out = lab.folder / "out"
    assert [weights(out / f"plain{epoch}.pkl") for epoch in range(5)] == [4, 8, 12, 16, 20]
    assert list(aside(lab.folder)) == ["samples.pkl.earlier"]
    texts = [(lab.folder / name).read_text() for name in ("train.log", "history.csv", "config.json")]
    assert texts == ["0\n1\n2\n3\n4\n", "01201234", "1"] and not (lab.folder / "stop").exists()
    assert (lab.folder / "samples.pkl").stat().st_size == 25 and not stashes(lab.folder)
    [resumed] = resumptions(job)
    assert not resumed["exact"] and "earlier passes ran again" in resumed["reason"]
    assert (
        job.stderr.index("inside a plain loop") < job.stderr.index("SIGKILL") < job.stderr.index("undid that")
    )


@pytest.mark.torch
def test_the_libraries_own_saves(lab):
    train = epochs(
        lab,
        """
        import numpy, torch, torch.distributed.checkpoint as dcp
        traced = torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1))
        for epoch in range(3):
            train()
            from safetensors.torch import load_file, save_file
            tensors = {"weight": torch.tensor([state["weight"], ATTEMPT])}
            torch.save(tensors, out / f"{epoch}.bin")
            torch.save(tensors, open(out / f"stream{epoch}.pt", "wb"))
            save_file(tensors, out / f"{epoch}.safetensors")
            assert load_file(out / f"{epoch}.safetensors")["weight"][1] == ATTEMPT
            numpy.save(out / f"{epoch}.npy", tensors["weight"])
            torch.jit.save(traced, out / f"traced{epoch}")
            dcp.save(tensors, checkpoint_id=out / f"sharded{epoch}")
            dcp.save(tensors, checkpoint_id=f"torn{epoch}")
            os.remove(f"torn{epoch}/.metadata") if not ATTEMPT else None
            future = dcp.async_save(tensors, checkpoint_id=out / f"background{epoch}")
            if not ATTEMPT or epoch != 1:
                future.result()
        dcp.load(tensors, checkpoint_id="torn0")
        print(type(torch.serialization._open_zipfile_writer).__name__, tensors["weight"][1].item())
        """,
    )
    assert killed(lab, train, [[11]], "--warm").stdout == "function 1\n"
    assert_unchanged(lab)
    assert len(noted(lab, "began")[0]) == 18 and not list(lab.folder.glob(".heeler-*"))


def test_h5py_even_if_the_script_imports_it_only_to_save(lab):
    train = epochs(
        lab,
        """
        import io
        assert "h5py" not in sys.modules
        for epoch in range(3):
            train()
            import h5py
            for target in out / f"{epoch}.h5", "out/model.weights.h5", io.BytesIO():
                with h5py.File(target, mode="w") as file:
                    file["weight"] = [state["weight"], ATTEMPT]
                with h5py.File(target) as file:
                    assert file["weight"][1] == ATTEMPT
            with h5py.File("history.h5", "w", driver="core", backing_store=False) as file:
                file["scratch"] = 0
            with h5py.File("history.h5", "a") as file:
                file[f"{ATTEMPT}.{epoch}"] = epoch
        print(*h5py.File("history.h5"), type(h5py._hl.files.make_fid).__name__)
        """,
    )
    assert killed(lab, train, [[11]], "--no-hooks").stdout == "0.0 0.1 1.0 1.1 1.2 function\n"
    assert_unchanged(lab)
    assert len(noted(lab, "began")[0]) == 3 and not list(lab.folder.glob(".heeler-*"))


def test_ranks_of_two_nodes_write_one_folder_and_read_each_others_files(lab):
    train = epochs(
        lab,
        """
        import time

        def meet(name):
            os.makedirs(f"met{ATTEMPT}", exist_ok=True)
            open(f"met{ATTEMPT}/{name}.{RANK}.lock", "a").close()
            while not os.path.exists(f"met{ATTEMPT}/{name}.{1 - RANK}.lock"):
                time.sleep(0.002)

        meet("began")
        for epoch in range(4):
            train()
            meet(f"trained{epoch}")
            save(out / "latest.pt")
            save(out / f"tmp/{RANK}.pt")
            meet(f"saved{epoch}")
            if RANK == 0:
                shutil.rmtree(out / f"epoch{epoch}", ignore_errors=True)
                os.rename(out / "tmp", out / f"epoch{epoch}")
            meet(f"renamed{epoch}")
            if RANK == 1 and ATTEMPT and epoch == 1:
                time.sleep(0.2)  # A rank that did not wait would have put the files back by then.
            assert pickle.loads((out / f"epoch{epoch}/0.pt").read_bytes())[1] == ATTEMPT
        """,
    )
    options = *EVERY_STEP, "--max-restarts=1", "--nnodes=2", "--master-port", free_port()
    env = {"KILLS": "[[11]]", "HEELER_TOKEN": "a secret"}
    nodes = [lab.start(*options, "--node-rank", rank, train, env=env) for rank in range(2)]
    assert [node.wait().code for node in nodes] == [0, 0] and nodes[0].report["restarts"] == 1, nodes
    assert_unchanged(lab)
    assert not stashes(lab.folder)


KILLED_ON_THE_WAY = """
    for epoch in range(4):
        train()
        if epoch == 1 and os.environ.get("WAITS"):
            save(out / "latest.pt")
            print("on the way", flush=True)
            signal.pause()
        with open(out / "latest.pt", "wb") as file:
            os.write(file.fileno(), pickle.PROTO + b"\\4")
            die_at("saving", epoch)
            pickle.dump((state["weight"], ATTEMPT), file)
        save(out / f"epoch{epoch}/model.pt")
        shutil.rmtree(out / f"epoch{epoch - 3}", ignore_errors=True)
"""


def test_the_agent_puts_back_what_a_killed_attempt_saved_over(lab):
    train = epochs(lab, KILLED_ON_THE_WAY)
    options = *EVERY_STEP, "--keep-dir", "kept", "--max-restarts", 1, train
    job = lab.run(*options, env={"KILLS": json.dumps([[15], ["saving", 2]])})
    assert job.code == 137 and "heeler undid that" in job.stderr, job
    assert list(aside(lab.folder)) == ["latest.pt.later"] and not stashes(lab.folder)
    assert str(aside(lab.folder)["latest.pt.later"]) in job.stderr
    assert [weights(lab.folder / f"out/{name}") for name in ("epoch1/model.pt", "latest.pt")] == [8, 12]

    job = lab.run(*options, env={"KILLS": json.dumps([["saving", 1]])})
    assert job.code == 0 and not stashes(lab.folder), job
    assert_unchanged(lab)


SLOW_AGENT = """
    #include <fcntl.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    int renameat(int, const char *, int, const char *);
    int rename(const char *from, const char *to) {
        if (strstr(from, ".was") && !getenv("RANK"))
            sleep(1);
        return renameat(AT_FDCWD, from, AT_FDCWD, to);
    }
"""


@pytest.mark.parametrize("count", [1, 2], ids=["one node", "two nodes"])
def test_no_rank_starts_before_the_files_are_back(lab, unsanitized, count):
    preload(lab, SLOW_AGENT)
    train = script(
        lab,
        """
        latest = Path("latest.pt")
        if ATTEMPT == 2:
            print(latest.read_text())
        kept = heeler.keep({})
        list(kept.loop(range(4)))
        if RANK == 0 and ATTEMPT < 2:
            latest.write_text(str(ATTEMPT))
        die_at("saved")
        for step in kept.loop(range(4)):
            die_at(step)
        """,
    )
    options = *EVERY_STEP, "--max-restarts=2", "--nnodes", count, "--master-port", free_port()
    env = {"KILLS": json.dumps([[3], ["saved"]]), "HEELER_TOKEN": "a secret"}
    nodes = [lab.start(*options, "--node-rank", rank, train, env=env) for rank in range(count)]
    assert [(node.wait().code, node.stdout) for node in nodes] == [(0, "0\n")] * count, nodes
    assert not stashes(lab.folder)


def test_a_new_leader_too_waits_until_the_files_are_back(lab, unsanitized):
    preload(lab, SLOW_AGENT.replace("sleep(1)", "sleep(3)"))
    train = script(
        lab,
        """
        latest = Path("latest.pt")
        if ATTEMPT == 2:
            print(latest.read_text())
        kept = heeler.keep({})
        list(kept.loop(range(4)))
        if RANK == 1 and ATTEMPT < 2:
            latest.write_text(str(ATTEMPT))
        if ATTEMPT == 1:
            print("saved", file=sys.stderr, flush=True)
            signal.pause()
        for step in kept.loop(range(4)):
            die_at(step)
        """,
    )
    options = *EVERY_STEP, "--max-restarts=2", "--nnodes=2", "--master-port", free_port(), "--node-timeout=3"
    env = {"KILLS": "[[3]]", "HEELER_TOKEN": "a secret"}
    leader, other = (lab.start(*options, "--node-rank", rank, train, env=env) for rank in range(2))
    other.wait_for_output("saved\n")
    leader.signal(signal.SIGKILL)
    other.wait_for_output("waiting")
    nodes = [lab.start(*options, "--node-rank=0", train, env=env), other]
    assert [(node.wait().code, node.stdout) for node in nodes] == [(0, "0\n")] * 2, nodes
    assert not stashes(lab.folder)


def test_the_next_job_puts_right_another_file_system_after_the_agent_was_killed(lab):
    train = epochs(lab, KILLED_ON_THE_WAY)
    options = *EVERY_STEP, "--keep-dir", "kept", train
    with tempfile.TemporaryDirectory(dir="/dev/shm") as out:
        assert lab.run(*options, env={"OUT": out, "KILLS": "[[15]]"}).code == 137
        job = lab.start(*options, env={"OUT": out, "WAITS": 1})
        job.wait_for_output("on the way")
        lab.signal(children_of(job.pid)[0], signal.SIGKILL)
        job.wait()
        [pointer] = stashes(lab.folder)[0].iterdir()
        stash = pointer.resolve()
        try:
            assert weights(f"{out}/latest.pt") != 12
            job = lab.run(*options, env={"OUT": out})
            assert job.code == 0 and "a lost attempt had saved over" in job.stderr, job
            first, last = noted(lab, "began")
            assert first == last and not stash.exists() and not stashes(lab.folder)
        finally:
            for folder in stash.parent.glob(f".heeler-*-{stash.name.split('-')[2]}*"):
                shutil.rmtree(folder)


def test_data_ahead_of_a_loop_stays_as_the_script_writes_it(lab):
    """The failed attempt had gone on into the next epoch, whose data has the same names."""
    train = script(
        lab,
        """
        kept = heeler.keep({})
        names = "order.npy", "checkpoints/order.npy", "elastic.pt"
        Path("checkpoints").mkdir(exist_ok=True)
        for name in "checkpoints/cache.npy", "init.pt":
            Path(name).write_text(str(ATTEMPT))
        for epoch in kept.loop(range(3)):
            for name in names:
                Path(name).write_text(str(epoch))
            if epoch < 2:
                Path("server.json").write_text(str(os.getpid()))
            die_at(epoch)
            for _ in kept.loop(range(4)):
                assert [Path(name).read_text() for name in names] == [str(epoch)] * 3
                assert Path("server.json").read_text() == str(os.getpid())
            if not ATTEMPT:
                os.utime(__file__, (0, os.path.getmtime("init.pt") + 1))  # An edit.
        print(Path("checkpoints/cache.npy").read_text(), Path("init.pt").read_text())
        """,
    )
    job = killed(lab, train, [[2]])
    assert job.stdout == "1 0\n" and resumptions(job)[0]["exact"] and "had to choose" in job.stderr
    assert {name: path.read_text() for name, path in aside(lab.folder).items()} == {
        "cache.npy.earlier": "0",
        "init.pt.later": "1",
        "order.npy.earlier": "2",
        "elastic.pt.earlier": "2",
    }


@pytest.mark.parametrize(
    ("argument", "seen", "others"),
    [
        ("new", "new old old", ["data.npy.earlier", "init.pt.later", "second.npy.later"]),
        ("old", "old old old", ["data.npy.later", "init.pt.later"]),
    ],
    ids=["other arguments", "other inputs"],
)
def test_a_later_job_loses_no_version_of_the_data_ahead_of_its_loop(lab, argument, seen, others):
    train = script(
        lab,
        """
        kept = heeler.keep({})
        for name in "data.npy", "init.pt":
            Path(name).write_text(os.environ["INPUT"])
        Path("alike.npy").write_bytes(bytes(100_000))
        list(kept.loop(range(2)))
        for name in "second.npy", "epoch1.pt":
            Path(name).write_text(os.environ["INPUT"])
        for step in kept.loop(range(4)):
            die_at(step)
        print(*(Path(name).read_text() for name in ("data.npy", "init.pt", "epoch1.pt")))
        """,
    )
    options = *EVERY_STEP, "--keep-dir=kept", train
    assert lab.run(*options, "old", env={"INPUT": "old", "KILLS": "[[3]]"}).code == 137
    job = lab.run(*options, argument, env={"INPUT": "new"})
    assert job.stdout == f"{seen}\n" and "had to choose" in job.stderr, job
    assert {name: path.read_text() for name, path in aside(lab.folder).items()} == {
        name: "new" if name.endswith("later") else "old" for name in others
    }


def test_files_after_a_loop_that_are_new_or_have_changed_since_the_kept_step(lab):
    train = epochs(
        lab,
        """
        import time
        lock = os.open("turn", os.O_RDONLY | os.O_CREAT)
        for epoch in range(3):
            Path("shard.pt").write_text(str(epoch))
            open("turn", "w").close() if ATTEMPT else None
            assert os.path.samestat(os.fstat(lock), os.stat("turn"))
            save(f"data{ATTEMPT}/{epoch}.pkl")
            die_at("top", epoch)
            for _ in kept.loop(range(4)):
                assert Path("shard.pt").read_text() == str(epoch)
                assert os.path.exists(f"data{ATTEMPT}/{epoch}.pkl")
                if ATTEMPT and epoch == 1:
                    assert load(out / "latest.pt") == (8, 0) and load(out / "ring.pt") == (4, 0)
                    assert not os.path.samefile(out / "ring.pt", out / "ring.old")
                state["weight"] += 1
                time.sleep(0.01)  # Files are dated by a coarse clock.
            save(out / "latest.pt")
            if ATTEMPT or not epoch:
                if (out / "ring.pt").exists():
                    os.replace(out / "ring.pt", out / "ring.old")
                save(out / "ring.pt")
        """,
    )
    job = killed(lab, train, [["top", 2]])
    assert sorted(aside(lab.folder)) == ["latest.pt.later", "shard.pt.earlier"]
    assert "data1/1.pkl was not there" in job.stderr and not stashes(lab.folder)


def test_repeats_go_early_where_the_disk_is_full(lab, unsanitized):
    full = "(char *path, long *disk) { __builtin_memset(disk, 0, 64); return 0; }"
    preload(lab, f"int statvfs{full} int statvfs64{full}")
    train = epochs(
        lab,
        """
        for epoch in range(4):
            train()
            save(out / "tmp.pt")
            os.replace(out / "tmp.pt", out / f"{epoch}.pt")
            assert not epoch or load(out / f"{epoch - 1}.pt")[0] == 4 * epoch
        """,
    )
    killed(lab, train, [[15]])
    assert_unchanged(lab)


@pytest.mark.parametrize(
    ("ending", "stands"),
    [
        ("pass", True),
        ("os._exit(0)", True),
        ("heeler.keep()", True),
        ("sys.exit(3)", False),
        ("1 / 0", False),
    ],
)
def test_the_last_saves_of_a_script_that_does_not_come_back_stand_if_it_succeeds(lab, ending, stands):
    train = epochs(
        lab,
        f"""
        save(out / "init.pt")
        train()
        save(out / "last.pt")
        if ATTEMPT:
            {ending}
        else:
            for _ in kept.loop(range(5)):
                die_at(kept.step)
                state["weight"] += 1
        """,
    )
    job = lab.run(*EVERY_STEP, "--max-restarts", 1, train, env={"KILLS": "[[7]]"})
    assert (job.code == 0) == stands and weights(lab.folder / "out/init.pt") == 0, job
    assert (weights(lab.folder / "out/last.pt") > 4) == stands
    others = {name: weights(path) > 4 for name, path in aside(lab.folder).items()}
    assert others.pop("init.pt.later")
    assert others == ({"last.pt.earlier": False} if stands else {"last.pt.later": True})
    assert not stashes(lab.folder)


def test_a_file_system_without_hard_links_and_a_rank_without_hooks(lab, unsanitized):
    preload(lab, "#include <errno.h>\nint linkat(void) { errno = EPERM; return -1; }")
    killed(lab, epochs(lab, KILLED_ON_THE_WAY), [[15], ["saving", 1]], "--no-hooks")
    assert_unchanged(lab)
    assert not stashes(lab.folder)
