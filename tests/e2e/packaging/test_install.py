"""The sdist, the wheel, a git URL and `meson install`, each used outside the checkout."""

import email
import os
import re
import shlex
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import BIN, MARKER, ROOT, marked_lines

UNOPTIMISED = "-Doptimization=0"
HANG = f"""
    import os, threading, time
    import heeler

    print(os.confstr("CS_GNU_LIBC_VERSION") + " in " + heeler.__file__)  # one write, which no rank can split
    print(open("/proc/%d/maps" % os.getppid()).read())
    heeler.beat()
    if os.environ["RANK"] == "1":
        with heeler.section("load", 0.2):
            while True:
                try:
                    threading.Event().wait()  {MARKER}
                except BaseException:
                    pass
    time.sleep(600)
    """


def succeed(lab, *command, **options):
    done = lab.spawn(*command, **options).wait()
    assert done.code == 0, done
    return done


def fresh_environment(lab, python, *options):
    folder = lab.folder / "fresh"
    succeed(lab, python, "-m", "venv", "--without-pip", *options, folder)
    return folder


def install_wheel(lab, dist, dist_tools, python, *options):
    environment = fresh_environment(lab, python, *options)
    pip = [dist_tools / "bin/python", "-m", "pip", "--python", environment / "bin/python"]
    succeed(lab, *pip, "install", "--no-index", "--no-compile", "--only-binary=:all:", "-f", dist, "heeler")
    return environment


def diagnose_hang(lab, environment):
    """With nothing of the checkout's in reach, and without activating the environment."""
    script = lab.write("hang.py", HANG)
    report = lab.folder / "report.json"
    command = [environment / "bin/heeler", "run", "--nproc-per-node", 2, "--report", report, script]
    bare = {"PATH": "/usr/bin:/bin", "PYTHONPATH": None, "VIRTUAL_ENV": None, "CONDA_PREFIX": None}
    job = lab.spawn(*command, env=bare, report_path=report).wait()
    assert job.code == 124, job
    (culprit,) = job.incidents[-1]["culprits"]
    assert (culprit["rank"], Path(culprit["file"]).name) == (1, "hang.py"), job
    assert culprit["line"] in marked_lines(script), job
    assert all(rank["owner"] for rank in job.incidents[-1]["snapshot"]["ranks"]), "the hooks did not run"
    assert f" in {environment}/" in job.stdout
    assert not lab.processes()
    return job


def test_dist_is_one_sdist_and_one_portable_wheel(lab, dist, dist_tools):
    wheel, sdist = sorted(dist.iterdir())
    version = lab.heeler("--version").stdout.split()[1]
    assert sdist.name == f"heeler-{version}.tar.gz"
    assert wheel.name == f"heeler-{version}-cp39-abi3-manylinux_2_28_{os.uname().machine}.whl"
    verdict = succeed(lab, dist_tools / "bin/auditwheel", "show", wheel).stdout
    assert int(re.search(r'tag:\s+"manylinux_2_(\d+)_', verdict)[1]) <= 28

    with zipfile.ZipFile(wheel) as archive, tarfile.open(sdist) as source:
        about = f"heeler-{version}.dist-info"
        metadata = email.message_from_bytes(archive.read(f"{about}/METADATA"))
        assert metadata.get_all("Requires-Dist") is None
        licences = ["LICENSE", "licenses/jansson.txt", "licenses/libsodium.txt"]
        assert sorted(metadata.get_all("License-File")) == licences
        for name in licences:
            assert archive.read(f"{about}/licenses/{name}") == (ROOT / name).read_bytes()
            assert f"heeler-{version}/{name}" in source.getnames()
        assert archive.read(f"heeler-{version}.data/scripts/heeler").startswith(b"\x7fELF")
        assert "heeler/py.typed" in archive.namelist()
        # The one library that is no extension module is preloaded, and uses nothing of Python's.
        unstable = [name for name in archive.namelist() if name.endswith(".so") and ".abi3." not in name]
        assert unstable == ["heeler/_warm/libnotes.so"]


@pytest.mark.parametrize("version", ["own", "3.9", "3.15"])
def test_the_wheel_diagnoses_a_hang(lab, dist, dist_tools, version):
    python = Path(sys.executable) if version == "own" else ROOT / ".pythons" / version / "bin/python"
    if not python.exists():
        pytest.skip("tools/install-pythons has not installed this interpreter")
    environment = install_wheel(lab, dist, dist_tools, python)
    diagnose_hang(lab, environment)
    assert (environment / "share/man/man1/heeler.1").exists()


def test_the_wheel_diagnoses_a_hang_on_glibc_2_28(lab, dist, dist_tools):
    environment = install_wheel(lab, dist, dist_tools, dist_tools / "bin/python", "--copies")
    (glibc,) = dist_tools.glob("*/sysroot/lib64")
    # heeler runs itself again, so the loader is named in the files and not on the command line.
    for program in [environment / "bin/heeler", *environment.glob("bin/python*")]:
        patch = [dist_tools / "bin/patchelf", program]
        succeed(lab, *patch, "--set-interpreter", glibc / "ld-2.28.so")
        succeed(lab, *patch, "--force-rpath", "--set-rpath", f"{glibc}:{dist_tools}/lib")
    job = diagnose_hang(lab, environment)
    assert job.stdout.count("glibc 2.28 in") == 2
    assert set(re.findall(r"/libc[-.]\S+", job.stdout)) == {"/libc-2.28.so"}, "the agent's own"


@pytest.mark.heavy
def test_a_git_url_diagnoses_a_hang(lab, clone):
    environment = fresh_environment(lab, sys.executable)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    settings = ["--config-settings", f"setup-args={UNOPTIMISED}"]
    url = f"git+{clone.as_uri()}"
    # pip fetches the build's tools, from the index that the user's own settings name.
    users = {"XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME", os.path.expanduser("~/.config"))}
    succeed(lab, *pip, "install", "--no-compile", *settings, url, env={"PATH": "/usr/bin:/bin", **users})
    diagnose_hang(lab, environment)


def library_folder(lab, **packages):
    """An environment in which pkg-config knows these packages alone, each as its version and its flags."""
    for name, (version, flags) in packages.items():
        lab.write(f"libraries/{name}.pc", f"Name: {name}\nDescription:\nVersion: {version}\nLibs: {flags}\n")
    return {"PKG_CONFIG_LIBDIR": lab.folder / "libraries", "PKG_CONFIG_PATH": None}


def shared_only(lab, package, library):
    """As on RHEL. Under another name, or the system's static library would still be found."""
    folder = succeed(lab, "pkg-config", "--variable=libdir", package).stdout.strip()
    (lab.folder / f"lib{library}-shared.so").symlink_to(f"{folder}/lib{library}.so")
    return "9", f"-L{lab.folder} -l{library}-shared"


@pytest.mark.heavy
def test_meson_installs_for_c_with_no_python_and_no_static_libraries(lab):
    prefix = lab.folder / "prefix"
    libraries = library_folder(
        lab, jansson=shared_only(lab, "jansson", "jansson"), libsodium=shared_only(lab, "libsodium", "sodium")
    )
    options = ["-Dpython=disabled", f"--prefix={prefix}", "--libdir=lib", UNOPTIMISED, "-Ddebug=false"]
    succeed(lab, "meson", "setup", *options, "build", ROOT, env=libraries)
    succeed(lab, "meson", "install", "-C", "build", env=libraries)
    shutil.rmtree(lab.folder / "build")
    assert not [path for path in prefix.rglob("*") if "python" in path.name or path.suffix == ".py"]
    assert (prefix / "share/man/man1/heeler.1").exists()
    assert (prefix / "share/doc/heeler/jansson.txt").exists()
    needed = succeed(lab, "readelf", "-d", prefix / "bin/heeler", prefix / "lib/libheeler.so").stdout
    assert "libjansson" in needed and "libsodium" in needed and "libpython" not in needed

    found = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = shlex.split(succeed(lab, "pkg-config", "--cflags", "--libs", "heeler", env=found).stdout)
    succeed(lab, "cc", "-g", ROOT / "examples/c/steps.c", *flags, f"-Wl,-rpath,{prefix}/lib", "-o", "steps")
    report = lab.folder / "report.json"
    run = [prefix / "bin/heeler", "run", "--no-python", "--deadline", "save=100ms", "--report", report]
    job = lab.spawn(*run, "./steps", "hang", env={"PATH": prefix / "bin"}, report_path=report).wait()
    assert job.code == 124, job
    assert Path(job.incidents[-1]["culprits"][0]["file"]).name == "steps.c", job
    assert "Python" not in job.stderr


def refusal(lab, env, *options):
    done = lab.spawn("meson", "setup", *options, "build", ROOT, env=env).wait()
    assert done.code == 1, done
    return done.stdout.partition("ERROR:")[2]


@pytest.mark.parametrize(
    ("packages", "named"),
    [
        ({}, {"libjansson-dev", "jansson-devel", "libsodium-dev", "libsodium-devel"}),
        ({"jansson": ("2.10", ""), "libsodium": ("1.0.18", "")}, {"libjansson-dev", "jansson-devel"}),
    ],
    ids=["missing", "too-old"],
)
def test_a_source_build_names_the_libraries_that_it_lacks(lab, packages, named):
    assert set(re.findall(r"\S+-dev\w*", refusal(lab, library_folder(lab, **packages)))) == named


def test_a_source_build_names_pkg_config(lab):
    for folder in ("/usr/bin", BIN):
        for tool in Path(folder).iterdir():
            link = lab.folder / "bin" / tool.name
            if not re.search("pkg-?conf", tool.name) and not link.is_symlink():
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(tool)
    assert "apt install libjansson-dev libsodium-dev pkg-config" in refusal(
        lab, {"PATH": lab.folder / "bin"}, "-Dpython=disabled"
    )


def test_a_free_threaded_python_is_refused_and_can_still_be_supervised(lab):
    python = ROOT / ".pythons/3.14t/bin/python"
    if not python.exists():
        pytest.skip("tools/install-pythons has not installed this interpreter")
    choice = lab.write("python.ini", f"[binaries]\npython = '{python}'")
    words = refusal(lab, {}, "--native-file", choice)
    assert "cannot be installed into a free-threaded Python" in words
    assert "heeler run --no-hooks --no-python" in words

    script = lab.write("hang.py", "import time\ntime.sleep(999)  # <- culprit")
    job = lab.run("--startup-timeout=3", "--no-hooks", "--no-python", python, script)
    assert {job.incidents[-1]["culprits"][0]["line"]} == marked_lines(script), job


def test_a_source_build_names_the_python_headers(lab):
    """A compiler that cannot find them stands in for a system without them."""
    compiler = lab.write(
        "cc",
        """
        #!/bin/sh
        for word; do
            case $word in *.c) ! grep -q Python.h "$word" || exit 1; esac
        done
        exec cc "$@"
        """,
    )
    compiler.chmod(0o755)
    message = refusal(lab, {"CC": compiler})
    assert "python3-dev" in message and "-Dpython=disabled" in message


def test_make_dist_says_what_it_needs(lab):
    for tool in ("cmp", "dirname"):
        (lab.folder / tool).symlink_to(shutil.which(tool))
    (lab.folder / "tree/tools").mkdir(parents=True)
    installer = shutil.copy(ROOT / "tools/install-dist-tools", lab.folder / "tree/tools")
    done = lab.spawn(installer, env={"PATH": lab.folder}).wait()
    assert done.code == 1
    assert "micromamba or conda" in done.stderr and "pip wheel" in done.stderr
