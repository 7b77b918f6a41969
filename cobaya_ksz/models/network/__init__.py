"""The route to R through a trained network: the method of Laguë et al., arXiv:2511.20595."""
