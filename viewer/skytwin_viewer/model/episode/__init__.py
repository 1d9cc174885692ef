"""One episode, prepared for display."""
