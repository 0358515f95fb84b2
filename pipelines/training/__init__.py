"""The one training loop, for teachers and students alike."""
