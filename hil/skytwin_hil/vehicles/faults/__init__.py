"""Faults to inject into a simulated flight: one declaration, which every vehicle shares."""
