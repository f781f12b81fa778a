"""Gives PyTorch an overload's definition and all its kernels."""

import functools
import threading
import zlib
from collections.abc import Callable
from typing import Any, Self

import torch
import torch.compiler.config
from torch._subclasses.functional_tensor import FunctionalTensorMode

from .. import _core
from .._ops import find_op
from ._autocast import Policy, autocast_kernel
from ._autograd import Keyway, autograd_kernel
from ._compiling import ordering_rule
from ._entry import install_entries
from ._fake import fake_call
from ._nested import call_with_nested_tensors
from ._overload import Overload, find_in_torch
from ._packing import packing_kernel
from ._special_tensors import dead_wrapper_kernel, lazy_tensor_kernel
from ._vmap import unbatched_call_kernel, vmap_rule

_lock = threading.RLock()
# By the name in PyTorch, which undoes a library's registrations when it is dropped.
_definitions: dict[str, tuple[tuple[str, bool], Any]] = {}
_kernels: dict[str, Any] = {}
_descriptions: dict[str, str] = {}


def is_foreign(target: str) -> bool:
    """Whether something else has defined that operator in PyTorch."""
    return target not in _definitions and find_in_torch(target) is not None


def _new_library(target: str) -> Any:
    return torch.library.Library(target.partition("::")[0], "FRAGMENT")


def _define(target: str, signature: str, is_pure: bool) -> Any:
    """A definition that has not changed stays, so that whoever holds the operator can go on using it."""
    old_form, library = _definitions.get(target, (None, None))
    if old_form != (signature, is_pure):
        if library is not None:
            _definitions.pop(target)[1]._destroy()
        find_op("pytorch::withdraw")(target)
        library = _new_library(target)
        tags = [torch.Tag.pt2_compliant_tag, *([] if is_pure else [torch.Tag.nondeterministic_seeded])]
        library.define(target.partition("::")[2] + signature, tags=tags)
        _definitions[target] = ((signature, is_pure), library)
    return find_in_torch(target)


class ExposedOverload(Overload):
    """An overload that can register itself."""

    _backward: Self | None = None

    def backward(self) -> Self:
        if self._backward is None:
            backward = self.next_order()
            backward.register()
            self._backward = backward
        return self._backward

    def register(self, symbolic: bool = True, autocast: Policy = None) -> None:
        """Takes the place of whatever was registered for it before."""
        with _lock:
            if self.target in _kernels:
                _kernels.pop(self.target)._destroy()
            self.function = _define(self.target, self.signature, self.is_pure)
            library = _kernels[self.target] = _new_library(self.target)
            self._register_kernel(library)
            self._register_transforms(library, symbolic, autocast)
            install_entries(self.function.overloadpacket, _definitions)
            self.recorder = _core.TorchRecorder(self.native, self, Keyway.apply)
            is_differentiable = bool(self.tensor_arguments and self.tensor_results and not self.written)
            entry = self.function._op
            # Autocast's casts must be recorded before the call is.
            entry.record_with(self.recorder if is_differentiable and autocast is None else None)
            if self.nested_arguments or self.has_nested_result:
                entry.detour = functools.partial(call_with_nested_tensors, self, entry.function)
            self._update_cache_key(symbolic, autocast)
        # Compiled code that PyTorch loads from its cache calls the backward without having traced it.
        if self.order == 0 and is_differentiable:
            self.backward()

    def _update_cache_key(self, symbolic: bool, autocast: Policy) -> None:
        """PyTorch finds compiled code in its cache on disk by the names of the operators alone. This adds to the key
        what that code takes for granted of them, so that a changed rule or derivative cannot meet stale code."""
        if self.order > 0:
            return
        facts = (self.signature, _core.rule_text(self.name), self.is_pure, self.native.needs())
        _descriptions[self.target] = repr((facts, symbolic, autocast))
        digest = zlib.crc32(repr((_core.version, sorted(_descriptions.items()))).encode())
        users_tag = torch.compiler.config.cache_key_tag.partition(" keyway:")[0]
        torch.compiler.config.cache_key_tag = f"{users_tag} keyway:{digest}"

    def _register_kernel(self, library: Any) -> None:
        native = self.target
        if self.packed_signature:
            native = f"keyway_packed_{self.target}"
            packed = _define(native, self.packed_signature, self.is_pure)
            library.impl(self.target, packing_kernel(self, packed), "CompositeExplicitAutograd")
        find_op("pytorch::implement")(native, self.name, self.order)

    def _register_transforms(self, library: Any, symbolic: bool, autocast: Policy) -> None:
        def add(kernel: Callable[..., Any], *keys: str, **options: bool) -> None:
            for key in keys:
                library.impl(self.target, functools.partial(kernel, self), key, **options)

        def fake(*args: Any, **kwargs: Any) -> Any:
            # The operator may have got a rule or a derivative since it was exposed.
            self._update_cache_key(symbolic, autocast)
            return fake_call(self, symbolic, args, kwargs)

        torch.library.register_fake(self.target, fake, lib=library, allow_override=True)
        # These are not the key "Autograd", which is left for a backward of the user's own.
        add(autograd_kernel, "AutogradCPU", "AutogradCUDA", "AutogradMeta", with_keyset=True)
        # PyTorch has no batching for a tensor that must be passed by name, as `out` must.
        if all(i < self.positional_count for i in self.tensor_arguments):
            torch.library.register_vmap(self.target, functools.partial(vmap_rule, self), lib=library)
        if self.written or any("[" in self.arguments[i].type for i in self.tensor_arguments):
            add(lazy_tensor_kernel, "Conjugate", "Negative", "ZeroTensor")
        add(dead_wrapper_kernel, "FuncTorchGradWrapper")
        if autocast is not None and not self.written:
            for device in ("cpu", "cuda"):
                add(functools.partial(autocast_kernel, autocast, device), f"Autocast{device.upper()}")
        if self.may_be_random:
            add(unbatched_call_kernel, "FuncTorchVmapMode", with_keyset=True)
        if not self.is_pure and self.written:
            rule = functools.partial(ordering_rule, _helper("ordered_copy", is_pure=False), self)
            torch.library.register_torch_dispatch(self.target, FunctionalTensorMode, rule, lib=library)
        elif not self.is_pure:
            library._register_effectful_op(self.target, torch._library.effects.EffectType.ORDERED)
        if not self.name.startswith("pytorch::"):
            _helper("check_shape", is_pure=True)


@functools.cache
def _helper(name: str, is_pure: bool) -> Any:
    """One of the plugin's own operators. It is never dropped from a graph, but if it is pure it may be moved."""
    overload = ExposedOverload(f"pytorch::{name}")
    overload.is_pure = is_pure
    overload.register()
    torch.fx.node.has_side_effect(overload.function)
    return overload.function
