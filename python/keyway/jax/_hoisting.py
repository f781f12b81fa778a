"""Keeps older releases of JAX from merging the calls that a loop makes of an operator that is not pure."""

from typing import Any

import jax


def keep_effects_in_loops() -> None:
    """Before 0.12.2, differentiating a `scan` moves each call whose arguments never change out of the loop, even if it
    has effects. JAX has no option for that, so this wraps the two private functions that do it.
    """
    if jax.__version_info__ >= (0, 12, 2):
        return
    from jax._src.ffi import FfiEffect
    from jax._src.interpreters.partial_eval import partial_eval_jaxpr_custom_rules as checkpoint_rules
    from jax._src.lax.control_flow import loops

    hoist, split_for_checkpoint = loops._scan_known_hoisting, checkpoint_rules[loops.scan_p]

    def has_foreign_effect(code: Any) -> bool:
        return any(isinstance(effect, FfiEffect) for effect in code.effects)

    def hoist_if_pure(body: Any, constants: Any, residual_count: int, *others: Any) -> Any:
        if has_foreign_effect(body):
            return body, constants, [False] * residual_count, []
        return hoist(body, constants, residual_count, *others)

    def split_if_pure(*args: Any) -> Any:
        if has_foreign_effect(args[-1]):  # the loop's equation
            raise NotImplementedError("Effects in a scan under jax.checkpoint need JAX 0.12.2 or later.")
        return split_for_checkpoint(*args)

    loops._scan_known_hoisting, checkpoint_rules[loops.scan_p] = hoist_if_pure, split_if_pure
