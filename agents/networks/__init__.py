"""Neural networks as agents: their encoders, their storage, and conversion from and to SB3."""
