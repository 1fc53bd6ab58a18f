"""Whether `search` is anywhere worse than `greedy`: every mode and player count, on the standard tiles."""

import os

from measuring import CHOO_MODES, SEED, show

from railgym import arena

DEALS = 120  # each is played from every seat
DICE_MODES = [{"letters": letters} for letters in ("off", "next", "ascending")]


def score(game: str, players: int, options: dict[str, object]) -> str:
    """One `search` at a table of `greedy`, marked where the 95% interval lies above or below the fair share."""
    details = {"seed": SEED, "workers": os.cpu_count(), "num_players": players}
    own = arena.evaluate(game, ["search", "greedy"], DEALS * players, **details, **options).agents[0]
    mark = " above" if own.low > 1 / players else " BELOW" if own.high < 1 / players else ""
    return f"{own.score:.2f}{mark}"


def main() -> None:
    for game, modes, counts in (("choo_choo", CHOO_MODES, range(2, 5)), ("wagon_dice", DICE_MODES, range(2, 7))):
        rows = [(mode, *(score(game, players, mode) for players in counts)) for mode in modes]
        show(f"search at a table of greedy in {game}", ["Rules", *(f"{n} players" for n in counts)], rows)
