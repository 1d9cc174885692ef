"""Why an episode failed. docs/diagnosis.md says how each cause is decided."""
