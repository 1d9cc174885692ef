"""The timing of a flight: how its steps are paced, and when its answers take effect."""
