"""What a film or a presentation shows and says, for people who know none of our terms."""
