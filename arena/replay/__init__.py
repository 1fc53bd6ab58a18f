"""The record of a game, and its review: each move's grade, each player's chances, and the page that shows them."""
