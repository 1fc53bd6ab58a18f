"""From the outcomes of games to scores, intervals, ratings and regret."""
