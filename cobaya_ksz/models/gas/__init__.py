"""The route `default`: feedback parameters set the gas, and the gas sets both the kSZ signal and R."""
