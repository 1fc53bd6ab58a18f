"""The speed and the memory of an exact best response."""

import json
import time
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from branching import SIZE, Midgame, rate
from measuring import cores, in_turns, ratio, show, spread, with_peak_memory
from open_spiel.python import policy
from open_spiel.python.algorithms import exploitability

from railgym import agents, arena, envs
from railgym.envs.openspiel import spiel_state

TICKETS = ([0, 1], [1, 2], [0, 2], [0, 1, 2], [0, 1], [1, 2], [0, 2], [0, 1, 2])
TINY = {"mode": "wishes", "num_players": 3}
TINY["components"] = [{"passengers": 1 + tile % 3, "tickets": tickets} for tile, tickets in enumerate(TICKETS)]
ENDGAMES = {"wishes": (8, 40), "switcher": (5, 100)}  # tiles left, and starts
LARGE = """
import json
from railgym import arena
results = arena.exploitability("choo_choo", "pretrained-v1", mode="wishes", num_players=3, endgame=10, games=100)
print(json.dumps(results["positions"]))
"""


class AsPolicy(policy.Policy):
    """It asks the agent once about each position."""

    def __init__(self, agent: Any, env: Any) -> None:
        self.agent, self.env, self.known = agent, env, {}

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        if (key := str(state)) not in self.known:
            self.env.reset(options={"position": json.loads(key)})
            odds = self.agent.choice_probabilities(self.env)
            self.known[key] = {action: odds[action] for action in self.env.legal_actions()}
        return self.known[key]


def endgames(agent: Any, options: dict[str, Any], tiles: int, count: int) -> envs.Positions:
    batch = envs.make_batch("choo_choo", count, seed=0, autoreset=False, **options)
    while (active := np.array([sum(batch.position(row)["heights"]) > tiles for row in range(count)])).any():
        batch.step(agent.choose(batch), active)
    return batch.get_positions()


def against_openspiel() -> None:
    agent, env, found = agents.load("greedy", seed=0), envs.make("choo_choo", **TINY), {}
    env.reset(seed=0)
    while sum(env.position()["heights"]) > 6:
        env.step(agent.choose(env))
    start, root = env.position(), spiel_state(env)
    game = root.get_game()
    from_root = SimpleNamespace(new_initial_state=root.clone, num_players=game.num_players, get_type=game.get_type)

    def ours() -> float:
        began = time.perf_counter()
        found["ours"] = arena.exploitability("choo_choo", agent, starts=[start], **TINY)["exploitability"]["nash_conv"]
        return time.perf_counter() - began

    def theirs() -> float:
        began = time.perf_counter()
        found["theirs"] = exploitability.nash_conv(from_root, AsPolicy(agent, env))
        return time.perf_counter() - began

    seconds = in_turns({"ours": ours, "theirs": theirs}, repeats=2)
    row = [spread(seconds["ours"], ".3f"), spread(seconds["theirs"], ".1f"), ratio(seconds["theirs"], seconds["ours"])]
    header = ["railgym, seconds", "OpenSpiel, seconds", "Ratio", "Difference of the results"]
    show("NashConv of greedy in a tiny game", header, [[*row, f"{abs(found['ours'] - found['theirs']):.0e}"]])


def cost_of_a_position(name: str, mode: str) -> list[str]:
    options, agent = {"mode": mode, "num_players": 3}, agents.load(name, seed=0)
    starts, midgame = endgames(agent, options, *ENDGAMES[mode]), Midgame("choo_choo", options, steps=10)

    def solve() -> float:
        began = time.perf_counter()
        positions = arena.exploitability("choo_choo", agent, starts=starts, **options)["positions"]
        return positions / (time.perf_counter() - began)

    def branch_and_choose() -> int:
        midgame.scratch.set_positions(midgame.positions)
        midgame.scratch.step(midgame.actions)
        agent.choose(midgame.scratch)
        return SIZE

    rates = in_turns({"solve": solve, "peer": partial(rate, branch_and_choose)}, repeats=3)
    return [name, mode, spread(rates["solve"]), spread(rates["peer"]), ratio(rates["peer"], rates["solve"])]


def main() -> None:
    with cores(1):
        against_openspiel()
        rows = [cost_of_a_position(name, mode) for name in ("pretrained-v1", "greedy-v0") for mode in ENDGAMES]
        header = ["Agent", "Mode", "Positions a second", "Branches with a choice, a second", "Cost of a position"]
        show("Endgames of three players", header, rows)
        positions, megabytes = with_peak_memory(LARGE)
        show("A large solve", ["Positions solved", "Peak MB"], [[f"{positions:,}", f"{megabytes:,.0f}"]])
