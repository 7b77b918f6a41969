"""The parts of `SurrogateMCMC`: a cheap model of the posterior, how it is learned, and the chain that it serves."""
