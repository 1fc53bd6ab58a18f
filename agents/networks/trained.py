"""What is known of how a network was trained, and what the results say about it."""

from railgym.agents.base import Agent
from railgym.envs.core.game import Game

RULES_UNKNOWN = "does not record the rules that it was trained for (rules unknown)"


class TrainedAgent(Agent):
    trained_for: Game | None = None  # None if the rules are unknown; never a guess
    notes: tuple[str, ...] = ()  # about its observations; each completes a sentence that starts with its name

    def remark(self, game: Game) -> str | None:
        remarks = list(self.notes)
        if self.trained_for is None:
            remarks.append(RULES_UNKNOWN)
        elif game.play_options != self.trained_for.play_options:
            remarks.append(f"was trained for {self.trained_for}")
        return ". It ".join(remarks) or None
