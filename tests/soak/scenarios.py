"""Draws the soak's jobs from its seed."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace

CRASHES = "kill+segv+exit+raise"
HANGS = "hang+spin+stop"
# With "none" the job uses up its restarts. The others name what gets SIGKILL, but for "SIGTERM".
ENDINGS = ("none", "agent", "guardian", "both", "SIGTERM")
LONG_JOB_SHARE = 5


@dataclass(frozen=True)
class Scenario:
    number: int
    seed: int
    attempts: int
    worker: str = "c"
    kinds: str = CRASHES
    nodes: int = 1
    ranks_per_node: int = 3
    daemons: bool = True
    kills_probes: bool = False
    gate_every: int = 50
    ending: str = "none"

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node


def _draw(number: int, dice: random.Random) -> Scenario:
    ending = ENDINGS[number % len(ENDINGS)]
    kinds = dice.choices((CRASHES, HANGS), (3, 1))[0]
    nodes = dice.choices((1, 2), (3, 1))[0]
    worker = dice.choices(("c", "python", "warm"), (6, 1, 1))[0]
    return Scenario(
        number=number,
        seed=dice.randrange(10**6),
        attempts=dice.randint(2, 10 if kinds == HANGS else 40),
        worker=worker,
        kinds=kinds,
        nodes=nodes,
        ranks_per_node=dice.randint(2, 4) if nodes == 1 else 2,
        # With both of heeler's processes gone, the kernel ends only the groups that they had seen.
        daemons=ending != "both" and dice.random() < 0.5,
        kills_probes=dice.random() < 0.2,
        gate_every=8,
        ending=ending,
    )


def draw_scenarios(seed: int, attempts: int) -> list[Scenario]:
    """One long job, in which a slow leak would show, and then many short ones."""
    dice = random.Random(seed)
    scenarios = [Scenario(0, dice.randrange(10**6), max(attempts // LONG_JOB_SHARE, 1))]
    while (left := attempts - sum(scenario.attempts for scenario in scenarios)) > 0:
        scenario = _draw(len(scenarios), dice)
        scenarios.append(replace(scenario, attempts=min(scenario.attempts, left)))
    return scenarios
