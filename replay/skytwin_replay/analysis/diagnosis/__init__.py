"""Why an episode failed. docs/reference/diagnosis.md says how each cause is decided."""
