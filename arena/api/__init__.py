"""The public functions. Each parses what the user names, hands it to a job, and returns `Results`."""
