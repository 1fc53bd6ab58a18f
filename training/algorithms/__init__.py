"""The built-in learners."""

DEFAULT_ALGORITHM = "ppo"


def built_in_learners() -> dict[str, type]:
    """By name. This imports torch."""
    from railgym.training.algorithms.dqn import DQN
    from railgym.training.algorithms.klent import KLENT
    from railgym.training.algorithms.ppo import PPO
    from railgym.training.algorithms.value import ValueLearner

    return {"ppo": PPO, "dqn": DQN, "value": ValueLearner, "klent": KLENT}
