"""Neural networks as agents: their encoders, and how NumPy or torch computes them."""
