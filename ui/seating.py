"""Seats people and agents at a game, from their names."""

from collections.abc import Sequence
from typing import Any

from railgym.arena.entrants import Entrant, load_entrants, shared_options
from railgym.arena.match import start_agent
from railgym.envs.core.rng import check_seed, derive_seed
from railgym.envs.registry import game_class
from railgym.ui import cli
from railgym.ui.session import GameSession

HUMAN = "human"


def start_session(
    game_name: str, words: Sequence[str], seed: int | None, hints: bool, trust_zip: bool, options: dict[str, Any]
) -> GameSession:
    """Each of `words` is "human" or an agent, with an optional NAME= in front. The last fills any empty seats."""
    kind, seed = game_class(game_name), check_seed(seed)
    players: list[Entrant | str] = []
    for word in words or [HUMAN, "search"]:
        name, _, who = word.rpartition("=")
        players += [name or HUMAN] if who == HUMAN else load_entrants([word], trust_zip)
    agreed = shared_options([player for player in players if isinstance(player, Entrant)], kind.name)
    if len(players) == 1:
        raise ValueError("name at least two players, such as: human pretrained")
    game = kind(agreed | {"num_players": len(players)} | options)
    if len(players) > game.num_players:
        raise ValueError(f"{len(players)} players are named, but --num-players is {game.num_players}")
    players += players[-1:] * (game.num_players - len(players))
    names = [player if isinstance(player, str) else player.name for player in players]
    names = [f"{name} {seat + 1}" if names.count(name) > 1 else name for seat, name in enumerate(names)]
    seats = []
    for number, player in enumerate(players):
        if isinstance(player, Entrant) and (remark := player.check_rules(game)):
            cli.say(f"{names[number]} {remark}.")
        seat = None if isinstance(player, str) else start_agent(player, game, derive_seed(seed, number) % 2**32, None)
        if seat and seat.fault:
            raise ValueError(seat.fault)
        seats.append(seat)
    return GameSession(game, names, seats, seed, hints)
