"""What the built-in agents know about Choo Choo."""
