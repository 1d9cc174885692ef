"""The sensors that a vehicle's file can add to a simulation."""
