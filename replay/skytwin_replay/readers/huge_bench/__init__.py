"""Reading HUGE-Bench's rollouts and stage annotations."""
