"""Exact best responses. With the play of all other seats fixed, one seat faces a Markov decision process."""
