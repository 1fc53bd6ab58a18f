"""A small game as arrays: against OpenSpiel, against the solver of single positions, and against counted games."""

import json
import pickle

import numpy as np
import pytest
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import expected_game_score, exploitability

from railgym import agents, arena, envs
from railgym.envs.openspiel import spiel_state
from railgym.train import train

TINY = [{"passengers": n, "tickets": t} for n, t in ((1, [0, 1]), (2, [1, 2]), (2, [0, 2]), (3, [0, 1, 2]))]
TWO_DICE = [{"colour": 0, "length": 2}, {"colour": 1, "length": 4}]
SMALL = {"mode": "wishes", "components": "small", "num_players": 3}
GAMES = [
    ("choo_choo", {"components": TINY, "mode": "wishes", "num_players": 3}),
    ("choo_choo", {"components": TINY, "mode": "wishes", "num_players": 4, "face_down": True}),
    ("choo_choo", {"components": TINY, "mode": "switcher", "num_players": 3, "idle_limit": 2}),
    ("choo_choo", {"components": TINY, "mode": "switcher", "idle_limit": 1, "face_down": True}),
    ("choo_choo", {"components": TINY, "mode": "switcher", "num_players": 3, "idle_limit": 1, "max_turns": 6}),
    ("choo_choo", {"components": TINY, "mode": "die", "num_players": 3, "end_when_decided": True}),
    ("wagon_dice", {"components": TWO_DICE}),
    ("wagon_dice", {"components": TWO_DICE, "num_players": 6}),
    ("wagon_dice", {"components": TWO_DICE, "num_players": 3, "max_turns": 4}),
]
each_game = pytest.mark.parametrize(("name", "options"), GAMES, ids=range(len(GAMES)))


def quirky(observations, masks):
    """Odds that ignore every symmetry."""
    weights = np.random.default_rng(0).normal(size=(observations.shape[1], masks.shape[1]))
    odds = masks * (1.1 + np.sin(observations.astype(float) @ weights))
    return odds / odds.sum(axis=1, keepdims=True)


def without_the_graph(name, agent, **options):
    """A lower limit keeps to the solver that follows only the agent's own play."""
    return arena.exploitability(name, agent, max_positions=5_000_000, **options)["exploitability"]


@each_game
@pytest.mark.parametrize("agent", ["greedy", agents.from_policy(quirky)], ids=["greedy", "quirky"])
def test_the_figures_are_those_of_the_other_solver(name, options, agent):
    game, expected = agents.tabular_game(name, **options), without_the_graph(name, agent, **options)
    policy = game.policy_of(agent)
    assert game.exploitability(policy) == pytest.approx(expected["mean"], abs=1e-9)
    assert game.values(policy) == pytest.approx([seat["own"] for seat in expected["seats"]], abs=1e-9)
    assert arena.exploitability(name, agent, **options)["exploitability"]["mean"] == pytest.approx(expected["mean"])
    answer, seats = game.best_response(policy), range(len(expected["seats"]))
    for seat in seats:
        shares = game.values([answer if other == seat else policy for other in seats])
        assert shares[seat] == pytest.approx(expected["seats"][seat]["best"], abs=1e-9)


@each_game
def test_an_equilibrium_cannot_be_exploited_and_a_warm_one_foresees_itself(name, options):
    game = agents.tabular_game(name, **options)
    assert game.exploitability(game.equilibrium()) < 1e-9 < game.exploitability(game.policy_of("random"))
    assert np.allclose(game.policy_of("equilibrium"), game.equilibrium())
    warm = game.equilibrium(temperature=0.1)
    odds = np.exp(game.action_values(warm) / 0.1)
    assert np.allclose(warm, odds / odds.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("name", "options"), [GAMES[2], GAMES[6]], ids=["switcher", "dice"])
def test_reach_and_values_agree_with_counted_games(name, options):
    game, count = agents.tabular_game(name, **options), 4000
    policy = game.equilibrium(temperature=0.3)
    observations, _, movers = game.observe()
    batch, agent = envs.make_batch(name, count, seed=0, autoreset=False, **options), game.agent(policy, seed=0)
    totals = np.zeros((count, observations.shape[1] + 1))
    while (masks := (seen := batch.observe())[1]).any():
        totals += np.column_stack([seen[0], seen[2]]) * (masks.sum(axis=1, keepdims=True) > 1)
        batch.step(agent.choose(batch))
    expected = game.reach(policy) @ np.column_stack([observations, movers])
    assert (abs(totals.mean(axis=0) - expected) <= 4.5 * totals.std(axis=0) / count**0.5 + 1e-3).all()
    played = arena.evaluate(name, [agent, agent], 3000, **options).agents[0]
    for seat, share in zip(played.seats, game.values(policy)):
        assert abs(seat["score"] - share) < 0.05


def test_the_figures_are_those_of_openspiel():
    options = {"components": TINY, "mode": "wishes", "num_players": 3, "max_turns": 2}
    env, agent = envs.make("choo_choo", **options), agents.from_policy(quirky)
    env.reset(seed=0)
    spiel_game, known = spiel_state(env).get_game(), {}

    class Policy(spiel_policy.Policy):
        def action_probabilities(self, state, player_id=None):
            if (key := str(state)) not in known:
                env.reset(options={"position": json.loads(key)})
                known[key] = dict(zip(env.legal_actions(), agent.choice_probabilities(env)[env.legal_actions()]))
            return known[key]

    theirs, game = Policy(spiel_game, [0, 1, 2]), agents.tabular_game("choo_choo", **options)
    rewards = expected_game_score.policy_value(spiel_game.new_initial_state(), [theirs] * 3)
    assert (3 * game.values(game.policy_of(agent)) - 1) / 2 == pytest.approx(rewards, abs=1e-6)
    nash_conv = 9 / 2 * game.exploitability(game.policy_of(agent))
    assert nash_conv == pytest.approx(exploitability.nash_conv(spiel_game, theirs), abs=1e-6)


def test_with_two_players_the_equilibrium_has_the_values_of_optimal():
    for name, options in (GAMES[6], ("choo_choo", {"components": TINY, "mode": "wishes"})):
        batch, bot = envs.make_batch(name, 50, seed=0, **options), agents.load("random", seed=0)
        for _ in range(6):
            ours, theirs = (agents.load(agent).action_values(batch) for agent in ("equilibrium", "optimal"))
            assert np.allclose(ours, theirs, atol=1e-6)
            batch.step(bot.choose(batch))


@pytest.mark.parametrize("kind", ["sampling", "best", "all ties", "plain"])
def test_a_network_has_the_same_figure_whether_or_not_positions_are_merged(tmp_path, kind):
    options = SMALL if kind == "all ties" else GAMES[2][1]
    policy = "MlpPolicy" if kind == "plain" else None
    train("choo_choo", steps=1, out=tmp_path, settings={"evaluations": 0}, policy=policy, **options)
    agent = agents.load(tmp_path, seed=0)
    agent.temperature = 0.01 if kind == "sampling" else 0.0
    for array in agent.actor[-1] if kind == "all ties" else ():
        array[...] = 0
    expected = without_the_graph("choo_choo", agent, **options)["mean"]
    assert arena.exploitability("choo_choo", agent)["exploitability"]["mean"] == pytest.approx(expected, abs=1e-6)


def test_on_the_ladder_a_score_has_no_dice_in_it():
    game = agents.tabular_game("choo_choo", **SMALL)
    assert game.values(game.equilibrium()) == pytest.approx([0.4438, 0.2985, 0.2577], abs=1e-4)
    ours, greedy = game.policy_of("equilibrium"), game.policy_of("greedy")
    exact = np.mean([game.values([ours if other == seat else greedy for other in range(3)])[seat] for seat in range(3)])
    for seed in (0, 1):
        line = arena.benchmark("equilibrium", 30, tasks=["wishes-small-3p"], seed=seed)["lines"][0]
        assert [line["mean"][key] for key in ("low", "mean", "high")] == pytest.approx([exact] * 3, abs=1e-9)


def test_so_is_the_score_on_a_runs_curve(tmp_path):
    point = train(task="wishes-small-3p", steps=1, out=tmp_path, settings={"evaluations": 1})["curve"][-1]
    game = agents.tabular_game("choo_choo", **SMALL)
    ours, greedy = game.policy_of(tmp_path), game.policy_of("greedy")
    assert point["greedy_seat_1"] == pytest.approx(game.values([greedy, ours, greedy])[1], abs=1e-6)
    assert point["exploitability"] == pytest.approx(game.exploitability(ours), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("task", agents.tasks("ladder-v1").values(), ids=lambda task: task.name)
def test_the_equilibrium_of_every_rung(task):
    results = arena.exploitability(task.game, "equilibrium", endgame=99, **task.options)
    assert results["exploitability"]["exact"] and results["exploitability"]["high"] < 1e-6


def test_a_policy_plays_as_an_agent_also_in_another_process():
    name, options = GAMES[0]
    game = agents.tabular_game(name, **options)
    policy = game.policy_of(agents.from_policy(quirky))
    agent = pickle.loads(pickle.dumps(game.agent(policy)))
    assert np.allclose(game.policy_of(agent), policy) and np.allclose(policy[3:5], quirky(*game.observe([3, 4])[:2]))
    assert arena.evaluate(name, [agent, "greedy"], 6)["options"]["num_players"] == 3
    with pytest.raises(ValueError, match="cannot play"):
        arena.evaluate(name, [agent, "greedy"], 6, num_players=2)


def test_a_function_that_gives_probabilities_is_sampled():
    batch = envs.make_batch("choo_choo", 4000, seed=0, mode="switcher")
    odds = np.array([0, 0.2, 0.3, 0.5, *[0] * 7])
    agent = agents.from_policy(lambda observations, masks: np.tile(odds, (len(masks), 1)), seed=0)
    assert np.bincount(agent.choose(batch), minlength=11) / 4000 == pytest.approx(odds, abs=0.03)
    with pytest.raises(ValueError, match="add up to 1"):
        agents.from_policy(lambda observations, masks: masks * 1.0).choose(batch)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("choo_choo", {"mode": "wishes"}, r"about [\d,]+ positions"),
        ("choo_choo", {"mode": "switcher", "components": "mini"}, r"about [\d,]+ positions"),
        ("wagon_dice", {}, r"about [\d,]+ positions"),
        ("choo_choo", {"mode": "switcher", "components": TINY, "idle_limit": None}, "idle_limit"),
    ],
)
def test_what_cannot_be_solved_is_refused(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        agents.tabular_game(name, **options)
    with pytest.raises(ValueError, match=cause):
        arena.evaluate(name, ["equilibrium", "greedy"], 2, **options)


def test_what_is_no_policy_is_refused():
    game = agents.tabular_game(GAMES[0][0], **GAMES[0][1])
    policy = game.policy_of("random")
    assert game.values(policy.astype(np.float32)) == pytest.approx(game.values([policy] * 3))
    for wrong in (policy[1:], [policy] * 2, 2 * policy, np.full_like(policy, 1 / 11), policy * np.nan):
        with pytest.raises(ValueError, match="policy"):
            game.values(wrong)


def test_a_network_that_has_changed_is_asked_again(tmp_path):
    train(task="wishes-small-2p", steps=1, out=tmp_path, settings={"evaluations": 0})
    game, agent = agents.tabular_game("choo_choo", mode="wishes", components="small"), agents.load(tmp_path)
    game.policy_of(agent)[:] = 0
    assert game.policy_of(agent).max(axis=1).min() == 1
    agent.temperature = 1.0
    assert game.policy_of(agent).max(axis=1).min() < 0.9
