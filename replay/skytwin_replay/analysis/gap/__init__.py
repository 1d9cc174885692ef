"""The gap between two flights that were asked to do the same."""
