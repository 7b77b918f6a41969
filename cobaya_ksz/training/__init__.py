"""The two sources of training sets, preprocessing, the TensorFlow fit and validation."""
