"""The review of a replay: each move's grade, each player's chances, and the page that shows them."""
