"""Breaks each rule that keeps attempts apart or lets a job go on, and checks that the simulation notices.

    python tests/unit/job/plant_bugs.py BUILD_FOLDER [NAME...]

The folder is one of meson's, with -Dunit_tests=true, and best optimised. No source file is changed.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = "tests/unit/test_job_succession"
SCHEDULES = os.environ.get("SCHEDULES", "10000")

# Each names a file of src/core/job, a text in it, and what takes its place.
BUGS = {
    "half-is-enough": ("quorum.c", "(place == PLACE_LEADER) >", "1 >"),
    "one-heir-is-enough": ("quorum.c", "== (int)quorum->charter->heirs.count", "> 0"),
    "anyone-may-lead": ("quorum.c", "heirs.count > 0 || !quorum_stands_in(quorum)", "heirs.count > 0"),
    "no-pledges": ("leader_mandate.c", "return quorum_is_met(&mandate->quorum, POLL_PLEDGE)", "return true"),
    "pledges-are-forgotten": (
        "member_licence.c",
        "SET_KNOWN(vote->pledged_to, member->leaders_instance);",
        "",
    ),
    "no-wait-for-licences": ("leader_mandate.c", "Nanos until = mandate->others_until", "Nanos until = 0"),
    "no-wait-for-a-guardian": ("leader_mandate.c", "return is_clean ?", "return is_clean || true ?"),
    "licences-without-mandate": (
        "leader_mandate.c",
        "if (mandate_is_held(leader))",
        "SET_KNOWN(licence.span, longest); if (false)",
    ),
    "old-echoes-count": ("leader_mandate.c", "round == quorum->tallies[POLL_ECHO].round", "round >= 0"),
    "heirs-with-no-restart": ("leader_mandate.c", "if (could_be_succeeded(leader))", "if (true)"),
    "a-reset-is-a-death": (
        "leader_loss.c",
        "node, departure >= DEPARTURE_DIED)",
        "node, departure != DEPARTURE_GAVE_UP)",
    ),
    "a-reset-ends-a-licence": ("leader_loss.c", "licensed_for + time", "0 * licensed_for + time"),
    "leader-trusts-a-proxy": ("leader_loss.c", "&& !node->is_direct", "&& false"),
    "no-wait-for-a-last-stop": ("leader_loss.c", "expects_end ? node->last_stop", "expects_end ? 0"),
    "member-trusts-a-proxy": ("member_licence.c", "&& member->is_direct", ""),
    "pauses-do-not-count": ("leader.c", "at.now + at.left_out", "at.now"),
    "an-end-needs-no-licence": (
        "member_licence.c",
        "return OR_EMPTY(member->vote.charter)->heirs.count == 0 &&",
        "return (was_told_of_end || OR_EMPTY(member->vote.charter)->heirs.count == 0) &&",
    ),
    "a-refusal-is-proof": (
        "member_alone.c",
        "nobody_listens && member->leader_has_gone &&",
        "nobody_listens || false &&",
    ),
    "a-stop-wakes-held-ranks": (
        "member_tree.c",
        "licence_has_lapsed(member) ? &member->withheld",
        "false ? &member->withheld",
    ),
    "referrals-teach-nothing": ("leader_rivals.c", "mandate_learn_charter(leader, referral->charter);", ""),
    "no-wait-for-referrals": ("leader_rivals.c", "(config->has_other_endpoints &&", "(false &&"),
    "no-wait-for-an-heirs-call": ("leader_rivals.c", "mandate->has_kept_nodes_waiting ||", ""),
    "a-death-frees-pledges": ("member_licence.c", "departure == DEPARTURE_FAREWELL && vote", "vote"),
    "a-silent-heir-has-gone": (
        "member_licence.c",
        "if (!member->leader_has_gone ||",
        "if (!member->welcomed ||",
    ),
    "leavers-know-the-charter": ("member_licence.c", "if (member->signal)", "if (false)"),
}

# These break a rule that lets a job go on, so it waits in vain.
STALLS = {
    "pledges-outlive-a-farewell": (
        "member_licence.c",
        "departure == DEPARTURE_FAREWELL && vote",
        "false && vote",
    ),
    "an-heir-never-goes": ("member_licence.c", "numbers_add(&vote->gone_heirs, heir.voter)", ""),
    "nodes-leave-unseen": ("member_licence.c", "if (is_seen ||", "if (true ||"),
    "heirs-hear-late": ("leader.c", "mandate_tell_heirs(leader);", ""),
    "new-nodes-do-not-ask": ("member_search.c", "ask_other_endpoints(member);", ""),
}


def build_with(build, bug, folder):
    name, text, replacement = bug
    commands = json.loads((build / "compile_commands.json").read_text())
    (entry,) = (entry for entry in commands if entry["file"].endswith(f"/src/core/job/{name}"))
    pattern = r"\s+".join(map(re.escape, text.split()))
    source, count = re.subn(pattern, replacement, (build / entry["file"]).read_text())
    assert count == 1, f"{name} has '{text}' {count} times"
    (folder / name).write_text(source)
    compile_it = shlex.split(entry["command"].partition(" -MD ")[0])
    subprocess.run([*compile_it, "-w", "-c", folder / name, "-o", folder / "bug.o"], cwd=build, check=True)
    steps = subprocess.check_output(["ninja", "-t", "commands", PROGRAM], cwd=build, text=True)
    link = shlex.split(steps.splitlines()[-1])
    at = link.index("-o") + 1
    link[at : at + 1] = [folder / "program", folder / "bug.o"]  # which hides its twin in the library
    subprocess.run(link, cwd=build, check=True)
    return folder / "program"


def main(build, names):
    subprocess.run(["ninja", "--quiet", "-j2", PROGRAM], cwd=build, check=True)
    bugs = {**BUGS, **STALLS}
    missed = 0
    for name in names or bugs:
        tests, breach = (
            ("two_attempts*", "two attempts never run at once") if name in BUGS else ("*_goes_on_*", "")
        )
        environment = {**os.environ, "ONLY": tests, "SCHEDULES": SCHEDULES}
        with tempfile.TemporaryDirectory() as folder:
            program = build_with(build, bugs[name], Path(folder))
            result = subprocess.run([program], env=environment, capture_output=True, text=True)
        found = re.search(rf"not so that {breach}.*SEED=(\d+)", result.stdout + result.stderr)
        print(f"{name}: {f'caught at seed {found[1]}' if found else 'MISSED'}", flush=True)
        missed += not found
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
