"""What every game is made of: its state, options and observation, and the engine that plays its rules."""
