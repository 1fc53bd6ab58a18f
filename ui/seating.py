"""Seats people and agents at a game, from their names."""

from collections.abc import Sequence
from typing import Any

from railgym.arena.entrant import Entrant, shared_options
from railgym.arena.loading import load_entrants
from railgym.arena.match import start_agent
from railgym.envs.core.rng import check_seed, derive_seed
from railgym.envs.registry import game_class
from railgym.ui import cli
from railgym.ui.session import GameSession

HUMAN = "human"


def _name_and_player(player: Any) -> tuple[str, Any]:
    if isinstance(player, tuple) and len(player) == 2:
        return str(player[0]), player[1]
    if isinstance(player, str):
        name, _, who = player.rpartition("=")
        return name, who
    return "", player


def start_session(
    game_name: str, wanted: Sequence[Any], seed: int | None, hints: bool, trust_zip: bool, options: dict[str, Any]
) -> GameSession:
    """Each of `wanted` is "human", an agent or its name; NAME= may go in front. The last fills any empty seats."""
    kind, seed = game_class(game_name), check_seed(seed)
    players: list[Entrant | str] = []
    for player in wanted or [HUMAN, "search"]:
        name, who = _name_and_player(player)
        players += [name or HUMAN] if who == HUMAN else load_entrants([player], trust_zip)
    agreed = shared_options([player for player in players if isinstance(player, Entrant)], kind.name)
    if len(players) == 1:
        raise ValueError("name at least two players, such as: human pretrained")
    game = kind(agreed | {"num_players": len(players)} | options)
    if len(players) > game.num_players:
        raise ValueError(f"{len(players)} players are named, but num_players (--num-players) is {game.num_players}")
    players += players[-1:] * (game.num_players - len(players))
    names = [player if isinstance(player, str) else player.name for player in players]
    names = [f"{name} {seat + 1}" if names.count(name) > 1 else name for seat, name in enumerate(names)]
    seats = []
    for number, player in enumerate(players):
        if isinstance(player, Entrant) and player.defect:
            raise ValueError(f"{player.name} cannot play: {player.defect}")
        if isinstance(player, Entrant) and (remark := player.check_rules(game)):
            cli.say(f"{names[number]} {remark}.")
        seat = None if isinstance(player, str) else start_agent(player, game, derive_seed(seed, number) % 2**32, None)
        if seat and seat.fault:
            raise ValueError(seat.fault)
        seats.append(seat)
    return GameSession(game, names, seats, seed, hints)
