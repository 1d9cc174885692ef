"""Flying a policy to the end of its episode."""

from skytwin_hil.flight import Flight
from skytwin_hil.policies.protocol import Policy


def drive(flight: Flight, policy: Policy) -> None:
    with flight:
        observation = flight.reset()
        policy.start(observation, flight)
        while flight.ending is None:
            answer = policy.act(observation)
            observation = flight.step(answer.action, answer.reply)
