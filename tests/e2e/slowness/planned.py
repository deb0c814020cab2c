"""Runs the jobs in jobs/, which are slow in whichever way their plan says."""

import json
import re
import sys
from pathlib import Path

JOBS = Path(__file__).parent / "jobs"


class Planned:
    def __init__(self, lab, script, ranks):
        self.lab, self.script, self.ranks = lab, script, ranks
        self.commands = []
        self.set_plan("balanced")

    def set_plan(self, plan):
        self.lab.write("plan.new", plan).replace(self.lab.folder / "plan")

    def start(self, *options, **settings):
        arguments = "--standalone", "--nproc-per-node", self.ranks, *options, self.script
        self.commands = [self.lab.start(*arguments, **settings)]
        return self.follow("balanced")

    def start_outside(self, python=sys.executable, **variables):
        place = {"WORLD_SIZE": self.ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1, **variables}
        self.commands = [
            self.lab.spawn(python, self.script, env={"RANK": rank, **place}) for rank in range(self.ranks)
        ]
        return self.follow("balanced")

    def follow(self, plan):
        """Each plan can be followed once."""
        self.set_plan(plan)

        def followers():
            output = "".join(command.stdout for command in self.commands)
            found = dict(re.findall(rf"(\d+) (\d+) follows {plan}\n", output))
            return len(found) == self.ranks and [int(found[str(rank)]) for rank in range(self.ranks)]

        self.pids = self.commands[0].wait_for(followers, f"the plan {plan}")
        return self

    def run_profile(self, *options, seconds=3):
        return self.lab.heeler("profile", self.commands[0].pid, "--for", seconds, *options)

    def profile(self, *options, seconds=3):
        command = self.run_profile("--json", *options, seconds=seconds)
        assert command.code == 0, command
        profile = json.loads(command.stdout)
        assert [rank["rank"] for rank in profile["ranks"]] == list(range(self.ranks))
        for rank in profile["ranks"]:
            assert list(rank["shares"]) == ["compute", "data", "waiting", "gc", "checkpoint", "other"]
            assert abs(sum(rank["shares"].values()) - 1) < 0.01
        return profile

    def line_of(self, plan):
        lines = self.script.read_text().split("\n")
        return next(number for number, line in enumerate(lines, 1) if re.search(rf"# <- .*\b{plan}\b", line))

    def assert_finds(self, plan, kind, ranks, *options, seconds=3):
        """Returns the profile, whose first finding is the planted one."""
        profile = self.follow(plan).profile(*options, seconds=seconds)
        assert profile["findings"], profile
        found = profile["findings"][0]
        expected = kind, ranks, str(self.script), self.line_of(plan)
        assert (found["kind"], found["ranks"], found["file"], found["line"]) == expected, profile
        return profile
