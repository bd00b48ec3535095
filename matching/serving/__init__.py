"""Answers from a finished run: the lookup, and `explain`."""
