import jax
import jax.numpy as jnp
from jax import grad, jvp, vmap
from jax.lax import fori_loop, scan, stop_gradient, while_loop
from jax.nn import sigmoid

__all__ = ["fori_loop", "grad", "jvp", "scan", "sigmoid", "stop_gradient", "vmap", "while_loop"]

xp = jnp


def window(x: jax.Array, start: jax.Array, size: int) -> jax.Array:
    return jax.lax.dynamic_slice(x, (start,), (size,))
