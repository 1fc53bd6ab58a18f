"""The built-in learners."""

import importlib.util

DEFAULT_ALGORITHM = "ppo"


def built_in_learners() -> dict[str, type]:
    """By name. This imports torch."""
    if not all(map(importlib.util.find_spec, ("torch", "sb3_contrib", "tensorboard"))):
        raise ValueError("training needs torch, sb3-contrib and tensorboard; install railgym with its dependencies")
    from railgym.training.algorithms.dqn import DQN
    from railgym.training.algorithms.klent import KLENT
    from railgym.training.algorithms.mmd import MMD
    from railgym.training.algorithms.nfsp import NFSP
    from railgym.training.algorithms.ppo import PPO
    from railgym.training.algorithms.value import ValueLearner

    return {"ppo": PPO, "dqn": DQN, "value": ValueLearner, "klent": KLENT, "mmd": MMD, "nfsp": NFSP}
