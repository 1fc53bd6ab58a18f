"""Version 0 of the games, and of the versioned agents, never changes.

If one of these fails, a released game has changed: undo that, or add a new version beside the old. Running this file
records rule sets that are not yet in tests/data/playthroughs.json, and leaves the others as they are.
"""

import hashlib
import json

import pytest
from support import DATA, RULE_SETS, advance, label, legal, started

from railgym import agents

PATH = DATA / "playthroughs.json"
RECORDED = json.loads(PATH.read_text()) if PATH.exists() else {}
VARIED = [
    (game, options | extra)
    for game, options in (RULE_SETS[13], RULE_SETS[24])
    for extra in ({"reward": "points"}, {"reward": "margin"}, {"end_when_decided": True}, {"max_turns": 9})
]


def playthrough(game, options, actions):
    """The last position, and a digest of all that the players were shown in each run of 20 steps."""
    env, digest, digests = started(game, 2026, **options), hashlib.sha256(), []
    for step, action in enumerate([*actions, None]):
        for agent in env.agents:
            seen = env.observe(agent)
            digest.update(seen["observation"].astype("<f4").tobytes() + seen["action_mask"].tobytes())
        digest.update(json.dumps([env.position(), env.rewards, env.terminations, env.truncations]).encode())
        if step % 20 == 0 or action is None:
            digests.append(digest.hexdigest()[:8])
        if action is not None:
            env.step(action)
    return {"actions": actions, "digests": digests, "end": env.position()}


def choices(game, options):
    names = ["greedy-v0", "search-v0", *["pretrained-v0"] * ("components" not in options)]
    env, made = started(game, 2026, **options), {name: [] for name in names}
    for seed in range(5):
        advance(env, seed, 5)
        for name in names if legal(env) else []:
            made[name].append(agents.load(name, seed=seed).choose(env))
    return made


@pytest.mark.parametrize("rule_set", RULE_SETS + VARIED, ids=label)
def test_the_game_is_as_recorded(rule_set):
    recorded = RECORDED[label(rule_set)]["game"]
    assert playthrough(*rule_set, recorded["actions"]) == recorded


@pytest.mark.filterwarnings("ignore:pretrained plays its nearest")
@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_the_agents_choose_as_recorded(rule_set):
    assert choices(*rule_set) == RECORDED[label(rule_set)]["choices"]


if __name__ == "__main__":
    for game, options in RULE_SETS + VARIED:
        if label((game, options)) not in RECORDED:
            played = playthrough(game, options, advance(started(game, 2026, **options), 0))
            RECORDED[label((game, options))] = {"game": played, "choices": choices(game, options)}
    PATH.write_text("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(RECORDED[key])}" for key in RECORDED) + "\n}\n")
