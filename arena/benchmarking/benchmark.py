"""`arena.benchmark`: an agent, or folders of runs, on the task suite against fixed, versioned opponents."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from railgym.agents.planning.optimal import Optimal, is_costly_to_solve
from railgym.agents.responses.whole import is_quick_to_ask
from railgym.agents.runs.storage import library_versions
from railgym.agents.source import find_source, parse_agent
from railgym.agents.tasks import Task
from railgym.arena.benchmarking import comparison, runs
from railgym.arena.benchmarking.records import BenchmarkResults, CrossPlay, Grid, RunExploitability, reference_on
from railgym.arena.classroom.submissions import enter
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.workers import Workers
from railgym.arena.exploitation.measure import Measurement, agent_of
from railgym.arena.results import Results, run
from railgym.arena.tournament.plan import Plan
from railgym.arena.tournament.report import AgentResult
from railgym.arena.tournament.tournament import Tournament
from railgym.envs.core.rng import check_seed
from railgym.utils import files
from railgym.utils.cleanup import cleanup_on_signals
from railgym.utils.validation import check_bool, check_int, check_list, check_str, error_context

OPPONENTS = ("greedy-v0", "pretrained-v1")
DEFAULT_GAMES, CROSS_GAMES = 6000, 2000
WHOLE_GAME = 10**6  # as a number of tiles
GAMES_A_MEASURE = 50_000  # for the progress bar: about as many games take as long


@dataclass
class Benchmark:
    """A row for each run on each task, and the matches that fill it in. `arena.benchmark` explains the fields."""

    inputs: runs.Inputs
    opponents: dict[str, list[Entrant]]
    games: int | None
    task_names: Sequence[str] | None
    seed: int
    move_seconds: float | None
    journal: files.PathLike | None
    regret: bool
    luck: bool
    exploitability: bool
    endgame: int | None
    cross_play: bool

    def __post_init__(self) -> None:
        self.entrants, self.notes = runs.without_copies(enter(self.inputs.agents))
        self.tasks = runs.choose_tasks(self.task_names, self.inputs, self.entrants)
        self.rows = [runs.Row(run, task) for task in self.tasks for run in self.entrants if self._plays(run, task)]
        if not self.rows and (self.entrants or not self._with_stored({})):
            names = ", ".join(task.name for task in self.tasks)
            raise ValueError(" ".join([f"{self.inputs.name} fits none of the tasks {names}.", *self.notes]))
        if self.inputs.is_comparison:
            runs.name_algorithms(self.rows)
        self.games_a_match = DEFAULT_GAMES if self.games is None else self.games
        self.matches: list[Tournament] = []
        for row in self.rows:
            row.matches = {rival: self._match(row, rival) for rival in self._rivals(row.task)}
            if self.inputs.is_comparison:
                reference = reference_on(row.task.name)
                row.reference = row.matches.get(reference) or self._match(row, reference)
        if self.cross_play and (self.rows or not self.inputs.cross_plays):
            for row, rival in comparison.cross_pairs(self.rows):
                pair = [row.entrant, rival.entrant]
                row.cross_matches[rival.algorithm] = self._add_match(row.task, pair, self.games or CROSS_GAMES)
        self.to_measure = [row for row in self.rows if self.exploitability or row.task.is_rung]
        self.games_played = sum(match.num_games for match in self.matches)
        self.num_games = self.games_played + GAMES_A_MEASURE * len(self.to_measure)

    def _plays(self, entrant: Entrant, task: Task) -> bool:
        """One agent plays every task that it can. In a comparison, a run plays the task that it was trained for."""
        rules, trained_for = task.rules(), entrant.trained_for
        if self.inputs.is_comparison and trained_for:
            return (trained_for.name, trained_for.play_options) == (rules.name, rules.play_options)
        if isinstance(entrant.agent, Optimal) and not self._may_solve(task):
            return False
        return _fits(entrant, task)

    def _may_solve(self, task: Task) -> bool:
        if self.regret or not is_costly_to_solve(task.rules()):
            return True
        self.notes.append(f"Solving {task.name} takes minutes, so optimal plays there only with --regret.")
        return False

    def _rivals(self, task: Task) -> list[str]:
        rivals = list(self.opponents)
        if task.is_rung:
            unfit = [name for name in rivals if not _fits(self.opponents[name][0], task)]
            self.notes += [f"{name} cannot play the ladder's tiles, and was left out there." for name in unfit]
            rivals = [name for name in rivals if name not in unfit] or [reference_on(task.name)]
        if self._may_solve(task):
            return [*rivals, "optimal"] if _fits(Optimal(), task) else rivals
        if any(isinstance(table[0].agent, Optimal) for table in self.opponents.values()):
            raise ValueError(self.notes[-1])
        return rivals

    def _match(self, row: runs.Row, rival: str) -> Tournament:
        entrants = [row.entrant, *(self.opponents.get(rival) or [Entrant.of(find_source(rival))])]
        regret = rival == "optimal"
        luck = self.luck and (regret or not row.task.is_rung)  # the planner, which measures luck, fits no rung
        return self._add_match(row.task, entrants, self.games_a_match, regret=regret, luck=luck)

    def _add_match(self, task: Task, entrants: list[Entrant], games: int, **measures: Any) -> Tournament:
        plan = Plan(task.rules(), entrants, games, seed=self.seed, move_seconds=self.move_seconds, **measures)
        self.matches.append(Tournament(plan, self.journal))
        return self.matches[-1]

    def solve(self) -> None:
        for match in self.matches:
            match.solve()

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> BenchmarkResults:
        scores = {match: match.play(workers, resume, progress).agents[0] for match in self.matches}
        rivals = {row: [match.plan.entrants[1].agent for match in _exact_matches(row)] for row in self.to_measure}
        subjects = [(row.task, row.entrant, rivals[row]) for row in self.to_measure]
        measure = functools.partial(_measure, endgame=self.endgame, seed=self.seed, workers=workers.count)
        for row, (figure, exact_scores) in zip(self.to_measure, workers.map(measure, subjects)):
            row.exploitability = figure
            for match, score in zip(_exact_matches(row), exact_scores):
                scores[match].score = scores[match].low = scores[match].high = score
            progress(GAMES_A_MEASURE)
        grid = self._with_stored(runs.make_grid(self.rows, scores, self.games_a_match))
        results = BenchmarkResults(
            agent=self.inputs.name,
            seed=self.seed,
            games=self.games_played,
            opponents=list(self.opponents),
            lines=list(runs.make_lines(self.rows, scores)),
            versions=dict(library_versions()),
            compared_tasks=comparison.shared_tasks(grid) if grid else None,
            algorithms=comparison.compare(grid) or None,
            ranked_by="exploitability" if comparison.are_all_exact(grid) else None,
            cross_play=self._stored_cross_play(grid),
            notes=[],
        )
        if self.cross_play and self.rows:
            results.cross_play = comparison.rank_cross_play(self.rows, scores, self.games or CROSS_GAMES, results)
        results.notes = list(dict.fromkeys(self._notes(scores, results)))
        return results

    def _with_stored(self, played: Grid) -> Grid:
        grid, tasks = dict(sorted(played.items())), [task.name for task in self.tasks]
        for source, stored in self.inputs.stored.items():
            for name, stored_runs in stored.items():
                if chosen := [run for run in stored_runs if run.task in tasks]:
                    grid[f"{name} ({source})" if name in grid else name] = chosen
        return grid

    def _stored_cross_play(self, grid: Grid) -> CrossPlay | None:
        """One on just the tasks that are compared, whose names still stand for the same runs."""
        names = [*{row.algorithm for row in self.rows}, *itertools.chain(*self.inputs.stored.values())]
        for stored in self.inputs.cross_plays:
            is_clear = all(names.count(algorithm.name) == 1 for algorithm in stored.algorithms)
            if is_clear and sorted(stored.tasks) == comparison.shared_tasks(grid):
                return stored
        return None

    def _notes(self, scores: dict[Tournament, AgentResult], results: BenchmarkResults) -> Iterator[str]:
        yield from self.notes
        for name in self.inputs.stored:
            yield f"The scores of {name} are stored ones, and its seconds are those of the machine that ran it."
        placed, played = {row.entrant for row in self.rows}, {row.task.name for row in self.rows}
        if left_out := [entrant.name for entrant in self.entrants if entrant not in placed]:
            yield f"These fit none of the tasks, and were left out: {', '.join(left_out)}."
        if played and (missed := [task.name for task in self.tasks if task.name not in played]):
            yield f"Not played, for want of an agent that fits: {', '.join(missed)}."
        for row in self.rows:
            if remark := row.entrant.check_rules(row.task.rules()):
                yield f"{row.task.name}: {row.entrant.name} {remark}."
        yield from (f"{score.name} forfeited: {score.fault}" for score in scores.values() if score.fault)
        if results.algorithms:
            yield from comparison.notes(results)

    def remove_journal(self) -> None:
        for match in self.matches:
            match.remove_journal()


def _fits(player: Entrant | Optimal, task: Task) -> bool:
    try:
        player.check_rules(task.rules())
    except ValueError:
        return False
    return True


def measurement_on(task: Task, entrant: Entrant, **settings: Any) -> Measurement:
    """On a rung it is exact, from the same openings whatever the seed. On the other tasks it is a lower bound."""
    if task.is_rung:
        settings |= {"endgame": WHOLE_GAME, "games": task.openings, "seed": 0}
    return Measurement(task.rules(), entrant, watched_games=0, **settings)


def _exact_matches(row: runs.Row) -> list[Tournament]:
    """On a rung, those whose score the graph of the game can give. Regret is taken from played games."""
    matches = filter(None, dict.fromkeys([*row.matches.values(), row.reference, *row.cross_matches.values()]))
    plain = [match for match in matches if row.task.is_rung and not match.plan.regret]
    return [match for match in plain if is_quick_to_ask(match.plan.entrants[1].agent)]


def _measure(subject: tuple[Task, Entrant, list[Any]], **settings: Any) -> tuple[RunExploitability, list[float]]:
    """With the exact score against each rival, if the graph of the game was used."""
    task, entrant, rivals = subject
    with error_context(f"{entrant.name} on {task.name}"):
        job = measurement_on(task, entrant, **settings)
        results = job.play(Workers(), False, lambda count: None)
        shares = job.graph.scores(agent_of(entrant, job.seed), rivals) if job.graph and rivals else []
        scores = [float(by_seat.mean()) for by_seat in shares]
    figure = results.exploitability
    return RunExploitability(figure.mean, figure.low, figure.high, figure.exact, results.endgame, results.games), scores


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
        move_seconds: The CPU time for each move of users' agents, which then run in a second process.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        journal: A folder for saving progress. The same call then carries on where it was interrupted. The games
            of an agent with a user's code are played again.
        workers: How many processes play the games. The results do not depend on it.
        cluster: The address of a Dask scheduler, to use instead of `workers`.
    """
    pool = Workers(workers, cluster)
    with cleanup_on_signals():
        names = [check_str("each opponent", name) for name in check_list("opponents", opponents, 1, 99)]
        job = Benchmark(
            runs.read_inputs(agent, trust_zip),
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
