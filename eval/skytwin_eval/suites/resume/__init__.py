"""What a run has flown and with what, so that it can go on after a stop."""
