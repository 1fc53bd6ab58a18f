"""Plays games: in this process, in others, or on a cluster. It keeps sums, and knows no report."""
