"""What a statistical reviewer asks of a regression, each with its evidence and a remedy."""
