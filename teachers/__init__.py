"""Heavy offline trackers, their weights, and the fusion of their answers."""
