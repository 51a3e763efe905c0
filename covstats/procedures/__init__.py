"""What is done around a model: steps, pooling, votes, validation and recalibration."""
