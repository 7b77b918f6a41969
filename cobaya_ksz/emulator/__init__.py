"""Features, network, prior and the model file."""
