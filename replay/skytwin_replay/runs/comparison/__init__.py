"""Comparing two runs, or the variants of one."""
