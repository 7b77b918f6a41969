"""The two routes to R, the interface that they share, and the model file."""
