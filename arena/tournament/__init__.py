"""A tournament: its schedule, its results and their reports."""
