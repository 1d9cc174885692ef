"""A stand-in for HUGE-Bench's render server, which its rollout script uses unchanged."""
