"""Wagon Dice: roll up to three times, then take a tile of wagons that the dice pay for."""
