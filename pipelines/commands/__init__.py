"""One module for each command of `balldistill`. Each has `run`, which takes its options by name."""
