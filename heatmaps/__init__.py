"""What teachers and students share: the network contract, targets, losses, decoding and linking."""
