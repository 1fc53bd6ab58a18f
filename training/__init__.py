"""Self-play training with MaskablePPO."""
