"""Training sets from FLAMINGO's public lightcones. `source.py` is the way in."""
