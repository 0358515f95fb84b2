"""The stages, the training loop and the command line."""
