"""Tables, matrices, YAML, archives and safe outputs. Nothing here knows about gas."""
