"""What the built-in agents know about Wagon Dice."""
