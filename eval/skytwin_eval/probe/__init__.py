"""Finding out why a policy fails, by asking it again: `skytwin probe`."""
