"""The tests of a network, among them the figures of the paper."""
