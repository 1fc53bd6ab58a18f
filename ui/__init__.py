"""What the command lines share, and playing by hand."""
