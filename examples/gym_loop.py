"""A flight as a Gymnasium loop. It needs the `gym` extra."""

import skytwin

with skytwin.make_env("demo", "semantic-goal", length="base") as env:
    observation, info = env.reset(seed=0)
    env.action_space.seed(0)
    terminated = truncated = False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
    print(info["verdict"])
