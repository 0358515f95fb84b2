"""Choose the frames that a person should check, and take their answers back. See docs/review.md."""
