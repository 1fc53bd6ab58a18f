"""Stable-Baselines3 models as agents, and back. Torch is imported only when one is handled."""
