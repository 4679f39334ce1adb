"""From histories to ranked lists: candidates, their columns, the ranker, and its measures."""
