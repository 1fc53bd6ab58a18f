"""All that watches the moves of a batch of games: regret, luck and estimated regret. It changes no game."""

from railgym.agents.planning.luck import ExactLuck, planned_luck
from railgym.agents.pretrained import find_planner
from railgym.arena.execution.luck import LUCK_ADJUSTED, LuckTracker
from railgym.arena.execution.regret import ESTIMATED_REGRET, RegretTracker, TrueRegretTracker, loss_names, measure_names
from railgym.envs.core.game import Game
from railgym.utils.arrays import Array


def tracked_names(game: Game, regret: bool, luck: bool) -> list[str]:
    """The measures that `Trackers` adds to a tally."""
    names = measure_names(game) if regret else []
    if luck:
        names.append(LUCK_ADJUSTED)
        if find_planner(game):
            names += loss_names(game, ESTIMATED_REGRET)
    return names


class Trackers:
    """With regret, luck is by the exact values. Estimated regret comes with luck, wherever the planner fits."""

    def __init__(self, game: Game, openings: Array, regret: bool, luck: bool) -> None:
        planner = find_planner(game) if luck else None
        planned = planned_luck(planner, game, len(openings)) if planner else None
        exact = ExactLuck(game, openings) if luck and regret else None
        model = exact or planned
        self.luck = LuckTracker(game, model, openings) if model else None
        self.regret = TrueRegretTracker(game, openings, exact.q_values if exact else None) if regret else None
        self.estimate = RegretTracker(game, ESTIMATED_REGRET, planned.q_values, len(openings)) if planned else None
        self._regrets = [tracker for tracker in (self.regret, self.estimate) if tracker]

    def note(self, entrant: int, rows: Array, states: Array, actions: Array) -> None:
        """Record one entrant's actions, NONE for a forfeit, before they are played."""
        if self.luck:
            self.luck.settle(rows, states)
            self.luck.note(rows, states, actions)
        for tracker in self._regrets:
            tracker.note(entrant, rows, states, actions)

    def measures(self, ended: Array) -> dict[str, Array]:
        """Each measure by game and seat, once all games have ended."""
        measures = self.luck.measures(ended) if self.luck else {}
        for tracker in self._regrets:
            measures |= tracker.measures()
        return measures
