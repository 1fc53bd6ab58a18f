"""The checkers and spellings of PettingZoo, Gymnasium and Stable-Baselines3."""

import gymnasium
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, seed_test
from pettingzoo.test.state_test import test_state as check_state
from pettingzoo.test.state_test import test_state_space as check_state_space
from stable_baselines3.common.env_checker import check_env as sb3_check_env
from support import RULE_SETS, label

from railgym import envs
from railgym.envs import choo_choo_v0, wagon_dice_v0

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore:game forfeited"),
    # PettingZoo says this of every masked environment but its own.
    pytest.mark.filterwarnings("ignore:Observation (is not a NumPy|space for each agent probably)"),
]


@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_pettingzoo(rule_set):
    game, options = rule_set
    api_test(envs.make(game, **options), num_cycles=200)
    seed_test(lambda: envs.make(game, **options), num_cycles=100)
    check_state_space(envs.make(game, **options))
    check_state(envs.make(game, **options), 20)


@pytest.mark.parametrize("on_illegal", ["forfeit", "random"])
@pytest.mark.parametrize("rule_set", RULE_SETS, ids=label)
def test_gymnasium_and_sb3(rule_set, on_illegal):
    game, options = rule_set
    name = f"railgym.envs:railgym/{game.title().replace('_', '')}-v0"
    check_env(gymnasium.make(name, on_illegal=on_illegal, **options).unwrapped, skip_render_check=True)
    sb3_check_env(envs.make_single(game, on_illegal=on_illegal, **options))


def test_the_ecosystems_spellings():
    for make in (wagon_dice_v0.env, wagon_dice_v0.raw_env, choo_choo_v0.env, choo_choo_v0.raw_env):
        assert len(make(num_players=3).possible_agents) == 3
    assert pettingzoo.make("aec", "railgym/wagon_dice-v0", num_players=5).possible_agents[-1] == "player_4"


@pytest.mark.parametrize("name", ["ChooChoo", "WagonDice"])
def test_gymnasium_builds_every_render_mode(name):
    env = gymnasium.make(f"railgym/{name}-v0")
    check_env(env.unwrapped)
    env.reset(seed=0)
    assert env.get_wrapper_attr("action_masks")().any()
