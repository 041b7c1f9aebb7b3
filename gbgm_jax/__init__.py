"""Structure-aware image masking in JAX. Import the subpackage that you need."""

__version__ = "0.1.0"
