"""`arena.benchmark`: an agent on the task suite, or a comparison of algorithms."""

from collections.abc import Sequence
from typing import Any

from railgym.agents.source import parse_agent
from railgym.arena.api.jobs import run
from railgym.arena.api.results import Results
from railgym.arena.benchmarking.benchmark import OPPONENTS, WHOLE_GAME, Benchmark
from railgym.arena.benchmarking.inputs import read_inputs
from railgym.arena.classroom.submissions import enter
from railgym.arena.execution.workers import Workers
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.validation import check_bool, check_int, check_list, check_str


def benchmark(
    agent: Any,
    games: int | None = None,
    *,
    tasks: Sequence[str] | None = None,
    opponents: Sequence[str] = OPPONENTS,
    regret: bool = False,
    luck: bool = False,
    exploitability: bool = False,
    endgame: int | None = None,
    cross_play: bool = False,
    seed: int | None = 0,
    move_seconds: float | None = None,
    trust_zip: bool = False,
    journal: files.PathLike | None = None,
    workers: int = 1,
    cluster: str | None = None,
) -> Results:
    """Score an agent on the task suite against fixed opponents, or compare the algorithms in folders of runs.

    Runs are found at any depth, and each plays the task that it was trained for. They are grouped by their stored
    algorithm and settings, whatever their folders are called. If one algorithm has runs with different settings on a
    task, each group gets a name of its own, such as `ppo (entropy=0.1)`. Copies of one run count once. A run that began
    from a stored network, or that trained against opponents, says so in its name.

    The results also have `lines`: one for each task, opponent and measure, with the mean and the IQM over the seeds.
    Those intervals include the dice. Where several algorithms play, each line has the name of one as its `group`.

    Args:
        agent: An agent or its name, a folder of runs, or a list of such folders. Runs are compared by algorithm. The
            list may also hold the JSON files of earlier benchmarks, and "published" for our newest set of runs.
        games: How many games to play on each task against each opponent. The default is 6,000.
        tasks: The names of the tasks or suites to play. The default is the eleven tasks, and any rungs of the ladder
            that the runs were trained on.
        opponents: The opponents' names. `optimal` is added where a task is solved within seconds.
        regret: Add `optimal`, with true regret, also where solving the task takes minutes.
        luck: Add lines with the luck-adjusted score and with estimated regret.
        exploitability: Also measure it on the eleven tasks, as a lower bound. On the ladder it is always measured.
        endgame: The tiles that are left where those lower bounds start. The default depends on the task alone.
        cross_play: Also let the algorithms' runs play each other.
        seed: Fixes the dice and the agents' ties. None picks a new seed, which the results record.
        move_seconds: A time limit for each move of users' agents, which then run in a second process.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        journal: A folder for saving progress. The same call then carries on where it was interrupted. The games
            of an agent with a user's code are played again.
        workers: How many processes play the games. The results do not depend on it.
        cluster: The address of a Dask scheduler, to use instead of `workers`.
    """
    pool = Workers(workers, cluster)
    with cleanup_on_signals():
        inputs = read_inputs(agent, trust_zip)
        names = [check_str("each opponent", name) for name in check_list("opponents", opponents, 1, 99)]
        job = Benchmark(
            inputs,
            entrants=enter(inputs.agents),
            opponents={name: enter([parse_agent(name, trust_zip)]) for name in names},
            games=games,
            task_names=tasks,
            seed=check_seed(seed),
            move_seconds=move_seconds,
            journal=journal,
            regret=check_bool("regret", regret),
            luck=check_bool("luck", luck),
            exploitability=check_bool("exploitability", exploitability),
            endgame=None if endgame is None else check_int("endgame", endgame, 1, WHOLE_GAME),
            cross_play=check_bool("cross_play", cross_play),
        )
        return run(job, pool)
