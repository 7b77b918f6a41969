"""Mock measurements for a planned survey."""
