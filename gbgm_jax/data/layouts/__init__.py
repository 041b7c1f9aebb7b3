"""A path becomes a list of examples."""
