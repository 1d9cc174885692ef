"""What an autopilot's own messages say about a flight, in whichever file they were recorded."""
