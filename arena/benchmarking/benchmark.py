"""`arena.benchmark`: an agent, or folders of runs, on the task suite against fixed, versioned opponents."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from railgym.agents.base import Optimal, is_costly_to_solve
from railgym.agents.responses.whole import is_quick_to_ask
from railgym.agents.runs import library_versions
from railgym.agents.source import find_source, parse_agent
from railgym.agents.tasks import Task
from railgym.arena.benchmarking import records, runs
from railgym.arena.benchmarking.records import BenchmarkResults, Figure, Match, RunExploitability, reference_on
from railgym.arena.classroom.submissions import enter
from railgym.arena.execution.entrant import Entrant
from railgym.arena.execution.workers import Workers
from railgym.arena.exploitation.measure import Measurement, agent_of
from railgym.arena.results import Results, run
from railgym.arena.tournament.tournament import Plan, Tournament
from railgym.utils import check_bool, check_int, check_list, check_seed, check_str, error_context, files
from railgym.utils.cleanup import cleanup_on_signals

OPPONENTS = ["greedy-v0", "pretrained-v1"]  # by default, on the eleven tasks
BASELINES = ["greedy-v0", "equilibrium"]  # the figures of the ladder have a line for each
DEFAULT_GAMES, CROSS_GAMES = 6000, 2000
WHOLE_GAME = 10**6  # as a number of tiles
GAMES_A_MEASURE = 50_000  # for the progress bar: about as many games take as long


@dataclass
class Benchmark:
    """A row for each run on each task, and the matches that fill it in. `arena.benchmark` explains the fields."""

    inputs: runs.Inputs
    games: int | None
    opponents: dict[str, list[Entrant]]
    regret: bool
    luck: bool
    exploitability: bool
    endgame: int | None
    cross_play: bool
    seed: int
    move_seconds: float | None
    journal: files.PathLike | None

    def __post_init__(self) -> None:
        for flag in ("regret", "luck", "exploitability", "cross_play"):
            check_bool(flag, getattr(self, flag))
        inputs, self.notes = self.inputs, self.inputs.notes
        self.rows = [runs.Row(run, task) for task in inputs.tasks for run in inputs.entrants if self._plays(run, task)]
        if inputs.is_comparison:
            runs.name_algorithms(self.rows)
        self.stored, self.shipped = runs.stored_beside(self.rows, inputs, self.cross_play)
        if not self.rows and (inputs.entrants or not self.stored):
            names = ", ".join(task.name for task in inputs.tasks)
            raise ValueError(" ".join([f"{inputs.name} fits none of the tasks {names}.", *self.notes]))
        stored_games = (run.games for run in itertools.chain(*self.stored.values()) if run.games)
        self.games_a_match = next(stored_games, DEFAULT_GAMES) if self.games is None else self.games
        self.built_in = functools.cache(lambda name: Entrant.of(find_source(name)))  # a graph asks one object once
        for row in self.rows:
            row.matches = {rival: self._match(row, rival) for rival in self._rivals(row.task)}
            if inputs.is_comparison:
                reference = reference_on(row.task.name)
                row.reference = row.matches.get(reference) or self._match(row, reference)
        if self.cross_play and (self.rows or not self._stored_cross_play()):
            for row, rival in runs.cross_pairs(self.rows + self.shipped):
                match = self._tournament(row, [rival.entrant], self.games or CROSS_GAMES)
                row.cross_matches.setdefault(rival.algorithm, []).append(match)
        self.tournaments = [match for row in self.rows + self.shipped for match in row.all_matches()]
        rungs = {row.task.name: row.task for row in self.rows if row.task.is_rung and inputs.is_comparison}
        unknown = [rung for name, rung in rungs.items() if name not in inputs.baselines]
        self.baselines = [runs.Row(self.built_in(name), rung, name) for rung in unknown for name in BASELINES]
        rows = self.rows + self.shipped + self.baselines
        self.to_measure = [row for row in rows if self.exploitability or row.task.is_rung]
        self.num_games = sum(match.num_games for match in self.tournaments) + GAMES_A_MEASURE * len(self.to_measure)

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
        unfit = [name for name, table in self.opponents.items() if task.is_rung and not _fits(table[0], task)]
        self.notes += [f"{name} cannot play the ladder's tiles, and was left out there." for name in unfit]
        is_as_published = task.is_rung or self.inputs.stored.keys() & runs.published_sets()
        default = [reference_on(task.name)] if is_as_published else OPPONENTS
        rivals = [name for name in self.opponents if name not in unfit] or default
        if self._may_solve(task):
            return [*rivals, "optimal"] if _fits(Optimal(), task) else rivals
        if any(isinstance(table[0].agent, Optimal) for table in self.opponents.values()):
            raise ValueError(self.notes[-1])
        return rivals

    def _match(self, row: runs.Row, rival: str) -> Tournament:
        others, regret = self.opponents.get(rival) or [self.built_in(rival)], rival == "optimal"
        luck = self.luck and (regret or not row.task.is_rung)  # the planner, which measures luck, fits no rung
        return self._tournament(row, others, self.games_a_match, regret=regret, luck=luck)

    def _tournament(self, row: runs.Row, others: list[Entrant], games: int, **settings: Any) -> Tournament:
        settings |= {"seed": self.seed, "move_seconds": self.move_seconds}
        return Tournament(Plan(row.task.rules(), [row.entrant, *others], games, **settings), self.journal)

    def play(self, workers: Workers, resume: bool, progress: Callable[[int], None]) -> BenchmarkResults:
        scores = self._measure(workers, progress)
        progress(sum(match.num_games for match in scores))
        played = [match for match in self.tournaments if match not in scores]
        scores |= {match: match.play(workers, resume, progress).agents[0] for match in played}
        grid = runs.make_grid(self.rows, scores, self.games_a_match) | self.stored
        for row in self.baselines:
            if row.exploitability:
                self.inputs.baselines.setdefault(row.task.name, {})[row.algorithm] = row.exploitability.mean
        results = BenchmarkResults(
            agent=self.inputs.name,
            seed=self.seed,
            games=sum(match.num_games for match in played),
            opponents=list(self.opponents) or sorted({name for row in self.rows for name in row.matches} - {"optimal"}),
            lines=list(runs.make_lines(self.rows, scores)),
            versions=dict(library_versions()),
            compared_tasks=runs.shared_tasks(grid) if grid else None,
            algorithms=runs.compare(grid) or None,
            ranked_by=records.BY_EXPLOITABILITY if runs.are_all_exact(grid) else None,
            cross_play=runs.rank_cross_play(self.rows + self.shipped, scores) or self._stored_cross_play(),
            baselines=self.inputs.baselines,
            notes=[],
        )
        results.notes = list(dict.fromkeys(self._notes(scores, results)))
        return results

    def _measure(self, workers: Workers, progress: Callable[[int], None]) -> runs.Scores:
        """Fills in each row's exploitability, and returns the scores that are exact.

        A rung is one job, so only one worker builds its graph, and the hardest starts first. The runs of one seed
        follow each other there, since they meet in cross-play, and a graph keeps the answers of the last few agents.
        """
        batches, scores = defaultdict(list), runs.Scores()
        by_seed = sorted(self.to_measure, key=lambda row: (row.entrant.config or {}).get("seed") or 0)
        for row in sorted(by_seed, key=lambda row: -self.inputs.tasks.index(row.task)):
            batches[row.task.name if row.task.is_rung else row].append(row)
        jobs = ([(row.task, row.entrant, [*_exact_rivals(row).values()]) for row in rows] for rows in batches.values())
        measure = functools.partial(_measure_each, endgame=self.endgame, seed=self.seed, workers=workers.count)
        measured = itertools.chain.from_iterable(workers.map(measure, jobs))
        for row, (figure, matches) in zip(itertools.chain(*batches.values()), measured):
            row.exploitability = figure
            scores.update(zip(_exact_rivals(row), matches))
            progress(GAMES_A_MEASURE)
        return scores

    def _stored_cross_play(self) -> records.CrossPlay | None:
        """Only where the report has just the runs that it came from."""
        is_alone, tasks = not self.rows and len(self.inputs.stored) == 1, runs.shared_tasks(self.stored)
        cross_plays = filter(None, (earlier.cross_play for earlier in self.inputs.earlier if is_alone))
        return next((cross_play for cross_play in cross_plays if sorted(cross_play.tasks) == tasks), None)

    def _notes(self, scores: runs.Scores, results: BenchmarkResults) -> Iterator[str]:
        yield from self.notes
        placed, played = {row.entrant for row in self.rows}, {row.task.name for row in self.rows}
        if left_out := [entrant.name for entrant in self.inputs.entrants if entrant not in placed]:
            yield f"These fit none of the tasks, and were left out: {', '.join(left_out)}."
        if played and (missed := [task.name for task in self.inputs.tasks if task.name not in played]):
            yield f"Not played, for want of an agent that fits: {', '.join(missed)}."
        for row in self.rows:
            if remark := row.entrant.check_rules(row.task.rules()):
                yield f"{row.task.name}: {row.entrant.name} {remark}."
        yield from (f"{score.name} forfeited: {score.fault}" for score in scores.values() if score.fault)
        if results.algorithms:
            yield from runs.notes(results)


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


def _exact_rivals(row: runs.Row) -> dict[Tournament, Any]:
    """The rival in each match whose score the graph of a rung can give. Regret is taken from played games."""
    rivals = {match: match.plan.entrants[1].agent for match in row.all_matches() if not match.plan.regret}
    return {match: rival for match, rival in rivals.items() if row.task.is_rung and is_quick_to_ask(rival)}


def _measure_each(subjects: list[tuple[Task, Entrant, list[Any]]], **settings: Any) -> list[tuple[Any, list[Match]]]:
    """Each entrant's exploitability; and its exact score against each rival, if the graph of the game was used."""
    measured: list[tuple[Any, list[Match]]] = []
    for task, entrant, rivals in subjects:
        if not _fits(entrant, task):  # there is no equilibrium without the memory for a graph
            measured.append((None, []))
            continue
        with error_context(f"{entrant.name} on {task.name}"):
            job = measurement_on(task, entrant, **settings)
            results = job.play(Workers(), False, lambda count: None)
            shares = job.graph.scores(agent_of(entrant, job.seed), rivals) if job.graph and rivals else []
            figures = [Figure(score, score, score) for score in (float(by_seat.mean()) for by_seat in shares)]
        names = {"name": entrant.name, "agent": results.agent}
        facts: dict[str, Any] = names | {"games": 0, "truncated": 0, "forfeits": 0, "fault": None}
        matches = [Match(exact.mean, exact.mean, exact.mean, **facts, value=exact) for exact in figures]
        found = results.exploitability
        figure = RunExploitability(found.mean, found.low, found.high, found.exact, results.endgame, results.games)
        measured.append((figure, matches))
    return measured


def benchmark(
    agent: Any,
    games: int | None = None,
    *,
    tasks: Sequence[str] | None = None,
    opponents: Sequence[str] | None = None,
    regret: bool = False,
    luck: bool = False,
    exploitability: bool = False,
    endgame: int | None = None,
    cross_play: bool = False,
    seed: int | Literal["auto"] | None = "auto",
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
        games: How many games to play on each task against each opponent. The default is that of the stored runs, or
            else 6,000. On the ladder, no games are played where the graph of the game gives the exact score.
        tasks: The names of the tasks or suites to play. The default is the eleven tasks, and any rungs of the ladder
            that the runs were trained on.
        opponents: The opponents' names. The default is `greedy-v0` on the ladder. On the eleven tasks it is `greedy-v0`
            and `pretrained-v1`, or only the latter beside a published set. `optimal` is added where a task is solved
            within seconds.
        regret: Add `optimal`, with true regret, also where solving the task takes minutes.
        luck: Add lines with the luck-adjusted score and with estimated regret.
        exploitability: Also measure it on the eleven tasks, as a lower bound. On the ladder it is always measured.
        endgame: The tiles that are left where those lower bounds start. The default depends on the task alone.
        cross_play: Also let the algorithms' runs play each other. On the ladder, the networks of a published set
            join in.
        seed: Fixes the dice and the agents' ties. "auto" is the seed of the first stored benchmark in the list, or
            else 0. None picks a new seed, which the results record.
        move_seconds: The CPU time for each move of users' agents, which then run in a second process.
        trust_zip: Allows SB3 zips, which can run any code when they are opened.
        journal: A folder for saving progress. The same call then carries on where it was interrupted. The games
            of an agent with a user's code are played again.
        workers: How many processes play the games. The results do not depend on it.
        cluster: The address of a Dask scheduler, to use instead of `workers`.
    """
    pool = Workers(workers, cluster)
    with cleanup_on_signals():
        inputs = runs.read_inputs(agent, tasks, trust_zip)
        names = [] if opponents is None else check_list("opponents", opponents, 1, 99)
        rivals = {check_str("each opponent", name): enter([parse_agent(name, trust_zip)]) for name in names}
        seed = check_seed(next((earlier.seed for earlier in inputs.earlier), 0) if seed == "auto" else seed)
        endgame = None if endgame is None else check_int("endgame", endgame, 1, WHOLE_GAME)
        measures = (regret, luck, exploitability, endgame, cross_play)
        return run(Benchmark(inputs, games, rivals, *measures, seed, move_seconds, journal), pool)
