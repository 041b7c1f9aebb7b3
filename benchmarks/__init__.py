"""Times gbgm_jax beside its peers. docs/performance.md has the commands and the figures."""
