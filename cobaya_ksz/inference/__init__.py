"""The sampler-free model and likelihood that every adapter calls."""
