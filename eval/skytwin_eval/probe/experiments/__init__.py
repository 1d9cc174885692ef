"""The experiments of a probe. Each chooses its questions, and measures the answers."""
