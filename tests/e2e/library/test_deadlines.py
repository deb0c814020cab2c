"""Limits by name, without the supervisor."""

import pytest
from harness import ROOT

LIMIT_IN_FORCE = """
    import sys, time, heeler
    if "table" in sys.argv:
        heeler.set_deadlines({"load": "20ms"})
    try:
        with heeler.section("load", timeout=0.01):
            time.sleep(float(sys.argv[1]))
        print("none")
    except heeler.Timeout as error:
        print(error.limit)
"""


@pytest.mark.parametrize(
    ("arguments", "variables", "expected"),
    [
        (["999"], {}, "0.01"),
        (["999", "table"], {}, "0.02"),
        (["999", "table"], {"HEELER_DEADLINES": "limits"}, "0.03"),
        (["999", "table"], {"HEELER_DEADLINES": "limits", "HEELER_DEADLINE": "load=9,load=40ms"}, "0.04"),
        (["0.3", "table"], {"HEELER_DEADLINE": "load=off"}, "none"),
        (["0.3", "table"], {"HEELER_DEADLINES": "off", "HEELER_DEADLINE": "load=40ms,typo=1"}, "none"),
    ],
)
def test_each_source_wins_over_the_one_before(lab, arguments, variables, expected):
    (lab.folder / "limits").write_bytes(b'\xef\xbb\xbf# limits\r\n\r\n"load": 30 MS\r\n')
    done = lab.python(lab.write("script.py", LIMIT_IN_FORCE), *arguments, env=variables)
    assert (done.stdout.strip(), done.stderr) == (expected, ""), done


def test_a_bad_file_is_refused_with_its_line(lab):
    lab.write("limits", "load = 10\n\nsave = soon\n")
    done = lab.python(lab.write("script.py", LIMIT_IN_FORCE), 0, env={"HEELER_DEADLINES": "limits"})
    assert done.code == 1
    assert "ValueError: HEELER_DEADLINES: limits:3: the limit of save, 'soon', is not a" in done.stderr


@pytest.mark.parametrize(
    ("method", "warning"),
    [("fork", "heeler: warning: no section used the limit set for 'laod', 'svae'\n"), ("spawn", "")],
    ids=["fork", "spawn"],
)
def test_unused_names_are_reported_once_and_only_when_known(lab, method, warning):
    script = lab.write(
        "script.py",
        """
        import multiprocessing, sys, heeler

        def decode():
            with heeler.section("decode"):
                pass

        if __name__ == "__main__":
            heeler.set_deadlines({"load": 10, "svae": 10})
            child = multiprocessing.get_context(sys.argv[1]).Process(target=decode)
            child.start()
            child.join()
            with heeler.section("load"):
                pass
        """,
    )
    done = lab.python(script, method, env={"HEELER_DEADLINE": "laod=5,decode=1m,svae=2"})
    assert (done.code, done.stderr) == (0, warning), done


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "1800 31"),
        ({"HEELER_DEADLINES": ROOT / "examples/llm.deadlines"}, "3660 3601"),
        ({"HEELER_DEADLINE": "save=2h"}, "7260 7201"),
        ({"HEELER_DEADLINE": "save=1"}, "1800 2"),
        ({"HEELER_DEADLINES": "off"}, "1800 1"),
    ],
)
def test_the_collective_timeout_outlasts_every_section(lab, variables, expected):
    source = """
        import heeler
        heeler.set_deadlines({"save": 30})
        timeouts = heeler.collective_timeout(), heeler.collective_timeout(minimum=0, margin=1)
        print(*(round(timeout.total_seconds()) for timeout in timeouts))
    """
    done = lab.python(lab.write("script.py", source), env=variables)
    assert done.stdout.strip() == expected, done
