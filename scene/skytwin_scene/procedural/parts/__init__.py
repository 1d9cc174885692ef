"""The things of which the demo town is built."""
