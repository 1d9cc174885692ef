"""The text, cards and bars that are drawn over a video's frames."""
