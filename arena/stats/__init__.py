"""Pure functions of numbers: intervals, ratings, and aggregates over runs."""
