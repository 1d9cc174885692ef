"""A small recurrent policy and its flights, for testing the diagnosis on learned behaviour."""
