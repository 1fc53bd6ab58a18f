"""`arena.benchmark`: an agent on the task suite, or a comparison of algorithms."""

from collections.abc import Sequence
from typing import Any

from railgym.agents.source import AgentSource, parse_agent
from railgym.arena.api.jobs import run
from railgym.arena.api.results import Results
from railgym.arena.benchmarking.benchmark import OPPONENTS, Benchmark
from railgym.arena.benchmarking.inputs import Inputs, read_inputs
from railgym.arena.benchmarking.plan import BenchmarkPlan
from railgym.arena.classroom.submissions import enter
from railgym.arena.execution.workers import Workers
from railgym.utils import files
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.validation import check_list, check_str


def parse_opponents(names: Sequence[str], trust_zip: bool) -> dict[str, AgentSource]:
    listed = check_list("opponents", names, 1, 99)
    return {check_str("each opponent", name): parse_agent(name, trust_zip) for name in listed}


def make_benchmark(inputs: Inputs, opponents: dict[str, AgentSource], **settings: Any) -> Benchmark:
    entrants, tables = enter(inputs.agents), {name: enter([own]) for name, own in opponents.items()}
    return Benchmark(BenchmarkPlan(inputs, entrants, tables, **settings))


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

    Runs are found at any depth, and each plays the task that it was trained for. If one algorithm has runs with
    different settings on a task, each group gets a name of its own, such as `ppo (entropy=0.1)`. Copies of one run
    count once. A run that began from a stored network, or that trained against opponents, says so in its name.

    The results also have `lines`: one for each task, opponent and measure, with the mean and the IQM over the seeds.
    Those intervals include the dice. Runs share a line only if they lie in one folder and their settings differ by the
    seed alone. Folders named `seed-N` do not count as different folders. Where there are several such groups, each line
    has a `group`, such as `ppo` or `entropy=0.1`.

    Args:
        agent: An agent or its name, a folder of runs, or a list of such folders. Runs are compared by algorithm. The
            list may also hold the JSON files of earlier benchmarks, and "published-v2" for the runs of docs/results.md.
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
    settings: dict[str, Any] = {"games": games, "task_names": tasks, "seed": seed, "regret": regret, "luck": luck}
    settings |= {"move_seconds": move_seconds, "journal": journal}
    settings |= {"exploitability": exploitability, "endgame": endgame, "cross_play": cross_play}
    with cleanup_on_signals():
        job = make_benchmark(read_inputs(agent, trust_zip), parse_opponents(opponents, trust_zip), **settings)
        return run(job, pool)
