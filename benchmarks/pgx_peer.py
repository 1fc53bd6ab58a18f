"""Steps a second of Pgx games on the CPU. It runs in the peers' own venv, and prints JSON.

Only the jitted, vmapped step is timed. Choosing actions and restarting ended games are free, which favours Pgx.
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import pgx


def rates(name: str, size: int, repeats: int, seconds: float = 0.4) -> list[float]:
    env = pgx.make(name)
    init, step = jax.jit(jax.vmap(env.init)), jax.jit(jax.vmap(env.step))

    @jax.jit
    def prepare(state, key):  # type: ignore[no-untyped-def]
        key, restart, choice, dice = jax.random.split(key, 4)
        fresh, over = init(jax.random.split(restart, size)), state.terminated
        state = jax.tree.map(lambda a, b: jnp.where(over.reshape(-1, *[1] * (a.ndim - 1)), a, b), fresh, state)
        actions = jax.random.categorical(choice, jnp.log(state.legal_action_mask.astype(jnp.float32)))
        return state, actions, jax.random.split(dice, size), key

    key = jax.random.PRNGKey(0)
    state, found = init(jax.random.split(key, size)), []
    for _ in range(repeats + 1):
        spent, steps = 0.0, 0
        while spent < seconds and steps < 200 * size:
            state, actions, keys, key = jax.block_until_ready(prepare(state, key))
            began = time.perf_counter()
            state = jax.block_until_ready(step(state, actions, keys))
            spent, steps = spent + time.perf_counter() - began, steps + size
        found.append(steps / spent)
    return found[1:]


if __name__ == "__main__":
    games = ("connect_four", "2048", "backgammon", "tic_tac_toe")
    print(json.dumps({name: rates(name, int(sys.argv[1]), int(sys.argv[2])) for name in games}))
