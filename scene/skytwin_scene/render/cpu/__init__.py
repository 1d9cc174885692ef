"""The splat renderer that runs on the CPU."""
