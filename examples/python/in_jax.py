"""One of Keyway's operators in JAX: compiled, batched, differentiated and exported."""

import jax
import jax.numpy as jnp
import keyway.jax

power = keyway.jax.expose("core::pow")

slope = jax.jit(jax.vmap(jax.grad(lambda x: power(x, 3))))
print(slope(jnp.array([1.0, 2.0])))  # [ 3. 12.]

allowed = [jax.export.DisabledSafetyCheck.custom_call(keyway.jax.TARGET)]
any_length = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.float32)
exported = jax.export.export(slope, disabled_checks=allowed)(any_length)

assert exported.call(jnp.array([1.0, 2.0, 3.0])).tolist() == [3, 12, 27]
