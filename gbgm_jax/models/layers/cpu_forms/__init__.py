"""Forms of layers that exist only because XLA's own are slow on a CPU."""
