"""Drawing and saving figures and images."""
