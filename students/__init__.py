"""Small causal trackers, their export and their streaming runtime."""
