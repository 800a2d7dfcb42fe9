"""Loops and transforms, beside `jax.jit`."""
