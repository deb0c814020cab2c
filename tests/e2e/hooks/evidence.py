"""Reads what the hooks recorded out of a snapshot."""

import json

from harness import marked_lines

# Source for a script: counters() reads PulseProgress from its own page.
COUNTERS = """
import os, struct
def counters():
    with open(os.environ["HEELER_PAGE"], "rb") as page:
        values = struct.unpack_from("7q", page.read(128), 64)
    return dict(zip("steps beats batches collectives step_number waiting nonfinite".split(), values))
"""


def ranks_of(incident):
    """The snapshot's ranks, with each stack put back in its place."""
    snapshot = incident["snapshot"]

    def expand(value):
        if isinstance(value, list):
            return [expand(element) for element in value]
        if not isinstance(value, dict):
            return value
        frames = {"frames": snapshot["stacks"][value["stack"]]} if "stack" in value else {}
        return {**{key: expand(element) for key, element in value.items()}, **frames}

    return expand(snapshot["ranks"])


def crashed_ranks(job):
    assert job.incidents, job
    return ranks_of(job.incidents[-1])


def live_ranks(lab, job):
    why = lab.heeler("why", job.pid, "--json")
    assert why.code == 0, why
    return ranks_of(json.loads(why.stdout))


def of_kind(rank, kind):
    return [failure for failure in rank["failures"] if failure["kind"] == kind]


def line_in(script, frames):
    return [frame["line"] for frame in frames if frame["file"].endswith(script.name)][-1]


def is_at_mark(script, failure):
    return line_in(script, failure["frames"]) in marked_lines(script)
