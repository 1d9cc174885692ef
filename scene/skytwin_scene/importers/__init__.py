"""Making a scene folder from a survey's export or from any splat file."""
