"""Copy a run's network into the package: `python recipes/ship.py TASK FOLDER`.

Inputs that are always 0 in the task, such as those of absent seats, still have their random first weights. These are
set to 0, which changes nothing in the task and keeps noise out of games under other rules.
"""

import sys

import numpy as np

from railgym import agents, envs
from railgym.agents.pretrained import FOLDER

if __name__ == "__main__":
    task, network = agents.tasks()[sys.argv[1]], agents.load(sys.argv[2])
    batch, generator = envs.make_batch(task.game, 4096, seed=0, **task.options), np.random.default_rng(0)
    used = np.zeros(network.encoder.num_features, bool)
    for _ in range(400):
        observations, masks, _ = batch.observe()
        used |= network.encoder.encode(observations)[0].any(axis=0)
        eager = np.arange(batch.num_actions) / batch.num_actions
        batch.step((generator.random(masks.shape) + eager + 2 * masks).argmax(axis=1))
    for layers in (network.actor, network.critic):
        layers[0][0][:, ~used] = 0
    agents.save(network, FOLDER / "v1" / task.name)
