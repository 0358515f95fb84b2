"""Speed and accuracy, each figure beside a peer or a stated baseline."""
