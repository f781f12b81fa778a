"""What the manual says that PyTorch and JAX do, or cannot do, with an exposed operator."""

import keyway as kw
import numpy as np
import pytest

torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
import keyway.jax  # noqa: E402
import keyway.torch  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402


@pytest.fixture
def counted(lib):
    """An operator that is not pure, and the list of its calls."""
    calls = []

    @lib.op(backend="CPU", shapes="x[*s] -> x[*s]", pure=False)
    def noted(x: kw.Tensor) -> kw.Tensor:
        calls.append(x.shape)
        return kw.ops.core.clone(x)

    lib.derivative(noted, reads="x")(lambda call: call.grad())
    return noted, calls


def test_pytorch_refuses_batched_gradients():
    square, x = keyway.torch.expose("core::square"), torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError):
        torch.autograd.grad(square(x), x, torch.eye(2), is_grads_batched=True)
    with pytest.raises(RuntimeError):
        torch.autograd.functional.jacobian(square, x, vectorize=True)
    torch.testing.assert_close(torch.func.jacrev(square)(x), 2 * torch.eye(2))


def test_an_impure_operator_runs_twice_in_a_checkpoint_and_is_not_compiled_there_or_in_a_branch(counted):
    op, x = keyway.torch.expose(counted[0]), torch.ones(2, requires_grad=True)

    def checkpointed(x):
        return checkpoint(lambda x: op(x).sin(), x, use_reentrant=False)

    checkpointed(x).sum().backward()
    assert len(counted[1]) == 2

    def run_compiled(function):
        torch.compile(function, fullgraph=True, backend="aot_eager")(x).sum().backward()

    if torch.__version__ >= "2.16":
        run_compiled(checkpointed)
        assert len(counted[1]) == 3
    else:
        with pytest.raises((RuntimeError, AssertionError)):
            run_compiled(checkpointed)
    with pytest.raises((RuntimeError, AssertionError)):
        run_compiled(lambda x: torch.cond(x.sum() > 0, op, torch.sin, (x,)))


def test_torch_func_refuses_a_backward_of_ones_own(lib):
    op = keyway.torch.expose(
        lib.op("own(Tensor x) -> Tensor", backend="CPU", shapes="x[*s] -> x[*s]")(kw.ops.core.clone)
    )
    with torch.library._scoped_library("t", "FRAGMENT") as in_torch:
        torch.library.register_autograd("t::own", lambda ctx, grad: grad, lib=in_torch)
        with pytest.raises(RuntimeError):
            torch.func.grad(op)(torch.tensor(1.0))


def test_under_vmap_jax_runs_both_branches_and_finished_loops(counted):
    op, calls = keyway.jax.expose(counted[0]), counted[1]
    jax.vmap(lambda x: jax.lax.cond(x > 0, op, lambda x: x, x))(np.float32([1, -1])).block_until_ready()
    assert len(calls) == 2
    calls.clear()
    jax.vmap(lambda x: jax.lax.while_loop(lambda x: x > 0, lambda x: op(x) - 1, x))(
        np.float32([3, 1])
    ).block_until_ready()
    assert len(calls) == 6


def test_jit_narrows_its_own_arguments_and_jax_has_no_forward_mode_here():
    square = keyway.jax.expose("core::square")
    assert jax.jit(square)(np.float64([3])).dtype == np.float32
    with pytest.raises((TypeError, ValueError, NotImplementedError)):
        jax.jacfwd(square)(np.float32([3]))
    assert jax.jacrev(jax.jacrev(square))(3.0) == 2
