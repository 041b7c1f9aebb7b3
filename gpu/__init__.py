"""Checks for GPUs: compiling for one that is absent, and using one that is lent for minutes."""
