"""Cross-play: each run plays at a table of one run of each other algorithm."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean

from railgym.agents.tasks import Task
from railgym.arena.benchmarking.records import Algorithm, CrossPlay, CrossScore, Figure
from railgym.arena.execution.entrant import Entrant
from railgym.arena.stats.aggregates import mean_over_tasks
from railgym.arena.tournament.records import AgentResult
from railgym.arena.tournament.tournament import Tournament

CROSS_GAMES = 2000


class CrossPlayPlan:
    """`runs` are by algorithm and task. An algorithm's first run meets the others' first, and so on."""

    def __init__(
        self,
        runs: Mapping[str, Mapping[str, list[Entrant]]],
        tasks: Sequence[Task],
        games: int,
        make_match: Callable[[Task, list[Entrant], int], Tournament],
    ) -> None:
        self.names, self.games = sorted(runs), games
        if len(self.names) < 2:
            raise ValueError("cross-play needs the run folders of two or more algorithms; stored scores cannot play")
        self.tasks = [task for task in tasks if all(task.name in own for own in runs.values())]
        if not self.tasks:
            raise ValueError("cross-play needs a task that every algorithm was trained on")
        self.matches: dict[tuple[str, str, str], list[Tournament]] = {}  # by algorithm, rival and task
        for (name, rival), task in itertools.product(itertools.permutations(self.names, 2), self.tasks):
            pairs = zip(runs[name][task.name], itertools.cycle(runs[rival][task.name]))
            self.matches[name, rival, task.name] = [make_match(task, list(pair), games) for pair in pairs]

    def summarise(self, figures: Mapping[Tournament, AgentResult], algorithms: Sequence[Algorithm]) -> CrossPlay:
        scores = {
            key: [figures[match].score * match.plan.game.num_players for match in matches]
            for key, matches in self.matches.items()
        }
        ranked = []
        for name in self.names:
            rivals = [rival for rival in self.names if rival != name]
            by_task = [[scores[name, rival, task.name] for rival in rivals] for task in self.tasks]
            overall = mean_over_tasks([[fmean(run) for run in zip(*by_rival)] for by_rival in by_task])
            against = {rival: fmean(fmean(own[number]) for own in by_task) for number, rival in enumerate(rivals)}
            ranked.append(CrossScore(name, Figure(*overall), against))
        ranked.sort(key=lambda own: -own.score.mean)
        differences = list(_differences(ranked, {own.name: own for own in algorithms}))
        return CrossPlay(self.games, [task.name for task in self.tasks], ranked, differences)


def _differences(ranked: Sequence[CrossScore], algorithms: Mapping[str, Algorithm]) -> Iterator[str]:
    for ahead, behind in itertools.combinations(ranked, 2):
        first, second = algorithms[ahead.name], algorithms[behind.name]
        measures = []
        if first.exploitability and second.exploitability and second.exploitability.mean < first.exploitability.mean:
            measures.append("exploitability")
        if (second.iqm or 0) > (first.iqm or 0):
            measures.append("score")
        if measures and ahead.score.mean > behind.score.mean:
            low, high = ahead.score.low, behind.score.high
            doubt = "" if low is not None and high is not None and low > high else " (which could be luck)"
            yield (
                f"In cross-play {ahead.name} is ahead of {behind.name}{doubt}, "
                f"but by {' and by '.join(measures)} it is behind."
            )
