"""Blame in a flight with injected faults. A fault counts only where its effect shows."""
