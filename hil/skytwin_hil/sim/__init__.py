"""`skytwin sim`: the twin as the world of a user's own program or mission, with no policy."""
