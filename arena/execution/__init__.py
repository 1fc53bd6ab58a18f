"""Where games and agents run: in this process, in others, or on a cluster."""
