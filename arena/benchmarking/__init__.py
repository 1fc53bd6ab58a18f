"""The benchmark: runs on the task suite, the ranking of algorithms, the published runs, and their reports."""
