import jax
import numpy as np
from observe import observe

unseeded = np.random.rand()
weights = jax.random.normal(jax.random.key(1), (4,))
for _ in range(3):
    weights -= 0.1 * jax.grad(lambda w: (w**2).sum())(weights)
print(weights.tolist())
observe(unseeded)
