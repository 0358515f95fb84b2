"""Rewrite a trained network into one that gives the same answers sooner."""
