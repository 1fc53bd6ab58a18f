"""A network plays the rules that it was trained for, however it is named. Where that is unclear, the user is asked."""

import os
import shutil

import gymnasium
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecMonitor
from support import DATA, LOPSIDED_DICE

from railgym import agents, arena, envs
from railgym.play import play

OLD_ZIP = DATA / "stock-zip-v1" / "model.zip"  # of Switch Wishes, which it does not record


def learned(env, algorithm=MaskablePPO, seed=0):
    details = {"learning_starts": 8, "buffer_size": 100} if algorithm is DQN else {"n_steps": 8, "batch_size": 8}
    return algorithm("MlpPolicy", env, seed=seed, policy_kwargs={"net_arch": [8]}, **details).learn(16)


def choo(**options):
    return learned(envs.make_vec("choo_choo", 2, **options))


def played(entrants, game="choo_choo", **options):
    return arena.evaluate(game, entrants, 2, trust_zip=True, **options)["options"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One model of three-player Switcher in each of its forms."""
    folder, model = tmp_path_factory.mktemp("forms"), choo(mode="switcher", num_players=3, idle_limit=3)
    model.save(folder / "a.zip")
    agents.save(agents.from_sb3(model), folder / "stored")
    script = (
        f"from railgym import agents\ndef make_agent(seed):\n    return agents.load({str(folder / 'stored')!r})\n"
        "def make_model(seed):\n    from sb3_contrib import MaskablePPO\n"
        f"    return MaskablePPO.load({str(folder / 'a.zip')!r})\n"
    )
    (folder / "mine.py").write_text(script)
    return folder


FORMS = {
    "zip": lambda folder: folder / "a.zip",
    "model": lambda folder: MaskablePPO.load(folder / "a.zip"),
    "from_sb3": lambda folder: agents.from_sb3(MaskablePPO.load(folder / "a.zip")),
    "loaded": lambda folder: agents.load(folder / "stored"),
    "factory": lambda folder: f"{folder / 'mine.py'}:make_agent",
    "factory of a model": lambda folder: f"{folder / 'mine.py'}:make_model",
}
OWN_RULES = {"mode": "switcher", "num_players": 3, "idle_limit": 3}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_brings_its_rules_and_given_options_win(folder, form):
    agent = FORMS[form](folder)
    assert played([agent, "random"]).items() >= OWN_RULES.items()
    assert played(["random", agent], mode="wishes").items() >= (OWN_RULES | {"mode": "wishes"}).items()
    measured = arena.exploitability("choo_choo", agent, endgame=1, games=2, trust_zip=True)
    assert measured["options"].items() >= OWN_RULES.items()
    replay = play("choo_choo", [agent, "random"], interface="terminal", trust_zip=True, seed=0)
    assert len(replay.names) == 3 and "mode=switcher" in repr(replay)


def test_a_watched_factory_tells_its_rules_from_its_own_process(folder, tmp_path):
    watched = (folder / "mine.py").read_text() + f"import os\nassert os.getpid() != {os.getpid()}\n"
    (tmp_path / "watched.py").write_text(watched)
    assert played([f"{tmp_path / 'watched.py'}:make_agent", "random"], move_seconds=20).items() >= OWN_RULES.items()


VIEWS = {
    "make_single": lambda options: envs.make_single("wagon_dice", **options),
    "VecMonitor": lambda options: VecMonitor(envs.make_vec("wagon_dice", 2, **options)),
    "gymnasium.make": lambda options: gymnasium.make("railgym/WagonDice-v0", **options),
    "make_vec_env": lambda options: make_vec_env(lambda: envs.make_single("wagon_dice", **options), 2),
}


@pytest.mark.parametrize(("view", "algorithm"), list(zip(VIEWS, [DQN, MaskablePPO, PPO, PPO])))
def test_a_zip_of_any_view_has_its_rules(tmp_path, view, algorithm):
    options = {"letters": "next", "letter_bonus": 3, "components": LOPSIDED_DICE, "on_illegal": "random"}
    learned(VIEWS[view](options), algorithm).save(tmp_path / "a.zip")
    assert played([tmp_path / "a.zip", "random"], "wagon_dice").items() >= (options | {"on_illegal": "forfeit"}).items()


def test_two_models_get_names_that_differ():
    results = arena.evaluate("choo_choo", [choo(mode="wishes"), choo(mode="wishes"), "greedy"], 2)
    assert [agent.name for agent in results.agents] == ["MaskablePPO 1", "MaskablePPO 2", "greedy"]


def test_agents_that_disagree_ask_for_those_options():
    entrants = [choo(mode="wishes"), choo(mode="switcher", face_down=True, idle_limit=2)]
    with pytest.raises(ValueError, match=r"give --mode \(mode=\) and --face-down \(face_down=\)$"):
        played(entrants)
    with pytest.raises(ValueError, match=r"give --idle-limit \(idle_limit=\)$"):
        played(entrants, mode="switcher", face_down=False)
    assert played(entrants, mode="wishes", face_down=False)["mode"] == "wishes"


def test_unknown_rules_ask_for_the_mode(tmp_path):
    agents.save(agents.load(OLD_ZIP, trust_zip=True), tmp_path / "stored")
    for agent in (OLD_ZIP, MaskablePPO.load(OLD_ZIP), tmp_path / "stored"):
        with pytest.raises(ValueError, match="does not record the rules.*--mode"):
            played([agent, choo(mode="switcher")], num_players=2)
        assert played([agent, "random"], mode="wishes")["mode"] == "wishes"
    assert played([agents.from_sb3(MaskablePPO.load(OLD_ZIP), mode="wishes"), "random"])["mode"] == "wishes"
    with pytest.raises(ValueError, match="mdoe"):
        agents.from_sb3(MaskablePPO.load(OLD_ZIP), mdoe="wishes")
    with pytest.raises(ValueError, match="needs the env"):
        agents.to_sb3(agents.load(tmp_path / "stored"))


def test_a_model_that_went_on_to_other_rules_never_plays_its_first(tmp_path):
    model = choo(mode="wishes")
    model.set_env(envs.make_vec("choo_choo", 2, mode="switcher"))
    assert played([model, "random"])["mode"] == "wishes"
    model.learn(16).save(tmp_path / "a.zip")
    assert played([model, "random"])["mode"] == "switcher"
    with pytest.raises(ValueError, match="--mode"):
        played([tmp_path / "a.zip", "random"])


def test_the_runs_of_a_folder_play_each_other_under_their_rules(trained, tmp_path):
    for name in ("wishes-2p/seed-1", "wishes-2p/seed-2"):
        shutil.copytree(trained, tmp_path / name)
    choo(mode="wishes").save(tmp_path / "stock.zip")
    (tmp_path / "plot.py").write_text("print('no agent')")
    results = arena.evaluate("choo_choo", [tmp_path, "greedy"], 2, trust_zip=True)
    assert [agent.name for agent in results.agents] == ["stock.zip", "wishes-2p/seed-1", "wishes-2p/seed-2", "greedy"]
    assert results["options"]["mode"] == "wishes" and results["forfeits"] == 0


def test_a_download_of_runs_sets_no_rules(trained, tmp_path):
    for name in ("Ann_1_assignsubmission_file", "Bo_2_assignsubmission_file"):
        shutil.copytree(trained, tmp_path / name / "run")
    assert played([tmp_path])["mode"] == "die"


def test_the_advice_for_an_untrusted_opponent_works(folder):
    with pytest.raises(ValueError, match="agents.load") as refusal:
        envs.make_vec("choo_choo", 2, opponents=str(folder / "a.zip"))
    advised = eval(str(refusal.value).partition("or use ")[2], {"agents": agents})
    assert envs.make_vec("choo_choo", 2, opponents=advised).reset().shape[0] == 2


def test_an_agent_without_options_says_so():
    with pytest.raises(ValueError, match="'greedy' takes no options, but got epsilon"):
        agents.load("greedy", epsilon=0.1)
    assert agents.load("search", nodes=10).nodes == 10
