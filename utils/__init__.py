"""Helpers that know nothing about games: validation, files, array types, text and progress bars."""
