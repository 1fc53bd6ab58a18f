"""The views of a game: PettingZoo, Gymnasium, Stable-Baselines3, and plain arrays."""
