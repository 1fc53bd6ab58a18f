"""How strong `search` is at its default budget, and how long it thinks."""

import time

from measuring import SEED, show

from railgym import agents, arena, envs
from railgym.agents.tasks import Task

GAMES = {"dice-2p": 600, "dice-next-2p": 400, "die-4p": 4000}  # 1,200 for the other tasks


def milliseconds(name: str, task: Task) -> float:
    env, agent, spent = envs.make(task.game, **task.options), agents.load(name, seed=0), []
    env.reset(seed=SEED)
    while len(spent) < 200:
        began, choices = time.thread_time(), len(env.legal_actions())
        env.step(agent.choose(env)) if choices else env.reset()
        spent += [time.thread_time() - began] * (choices > 1)
    return 1000 * sum(spent[1:]) / len(spent[1:])


def main() -> None:
    rows = []
    for name, task in agents.tasks().items():
        rival, games = "optimal" if name == "dice-2p" else "greedy", GAMES.get(name, 1200)
        own = arena.evaluate(task.game, ["search", rival], games, seed=SEED, regret=rival == "optimal", **task.options)[
            "agents"
        ][0]
        found, digits = (own["regret"]["score"], 4) if rival == "optimal" else (own | {"mean": own["score"]}, 3)
        score = f"{found['mean']:.{digits}f} ({found['low']:.{digits}f} to {found['high']:.{digits}f})"
        fair = f"{1 / task.options['num_players']:.3f}"
        rows.append((f"`{name}`", f"`{rival}`", f"{games:,}", fair, score, f"{milliseconds('search', task):.1f}"))
    show("search", ["Task", "Against", "Games", "Fair share", "Score", "ms a choice"], rows)
