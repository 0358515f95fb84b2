"""Have teachers label clips on Ray Data."""
