"""Agents that look ahead: search, and perfect play from the solvers."""
