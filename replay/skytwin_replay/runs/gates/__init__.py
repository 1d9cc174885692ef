"""Gates: conditions that a run must meet, and their JUnit report."""
