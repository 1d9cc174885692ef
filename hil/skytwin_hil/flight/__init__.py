"""One flight: resolving its settings, the step loop and the recording."""
