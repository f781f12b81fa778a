"""Operators with random schemas, for the tests of the bridges. Every argument has an effect on the results."""

import dataclasses
import random
import zlib

import keyway as kw
import numpy as np

core = kw.ops.core

# For each type, some values, and some defaults as a schema writes them. "tensor" stands for a new random array.
TYPES = {
    "Tensor": (["tensor"], []),
    "Tensor?": (["tensor", None], ["None"]),
    "Tensor[]": ([[], ["tensor"], ["tensor", "tensor"]], ["[]"]),
    "Tensor[]?": ([None, ["tensor"], ["tensor", "tensor"]], ["None"]),
    "Tensor[][]": ([[["tensor"], [], ["tensor", "tensor"]]], []),
    "Tensor?[]": ([[None, "tensor"], ["tensor", None, "tensor"], []], []),
    "int": ([0, -7, 2**40], ["3", "-1"]),
    "SymInt": ([5], ["2"]),
    "int?": ([None, 4], ["None", "6"]),
    "int[]": ([[], [2], [3, -1, 0]], ["[]", "[1, 2]"]),
    "int[2]": ([[4, 5]], ["1", "[2, 3]"]),
    "int[]?": ([None, [], [8]], ["None"]),
    "float": ([0.1, -2.5e300, float("inf")], ["1e-5", "inf", "-inf", "2"]),
    "float?": ([None, 0.25], ["None", "0.5"]),
    "float[]": ([[], [0.5, 3.0]], ["[0.5]", "[inf]"]),
    "bool": ([True, False], ["True", "False"]),
    "bool?": ([None, False], ["None"]),
    "bool[]": ([[True, False], []], ["[True]"]),
    "str": (["", "mean", 'a "b"\\ é'], ['"sum"', '"a\\"b"', '"é"']),
    "str?": ([None, "x"], ["None", '"y"']),
    "Scalar": ([True, 3, -(2**60) - 1, 0.5], ["1", "2.5", "True"]),
    "Scalar?": ([None, 2, 1.5], ["None"]),
    "ScalarType": ([kw.float16, kw.int8, kw.bfloat16], ["float", "long"]),
    "ScalarType?": ([None, kw.float64], ["None", "long"]),
    "Device": ([kw.Device("cpu")], ['"cpu"']),
    "Device?": ([None, kw.Device("cpu")], ["None"]),
    "MemoryFormat": ([0, 2], ["contiguous_format"]),
    "DeviceIndex": ([1], ["0"]),
    "complex": ([1 - 2j], []),
    "Scalar[]": ([[], [1, 2]], ["[]"]),
    "str[]": ([["a", ""], []], ["[]"]),
    "int[][]": ([[[1], [], [2, 3]]], ["[]"]),
}
KINDS = ["composite", "rule", "meta", "writer"]


def mapped(change, value):
    """`value`, with `change` applied to all but the lists, tuples and dicts in it."""
    if isinstance(value, dict):
        return {key: mapped(change, item) for key, item in value.items()}
    return type(value)(mapped(change, item) for item in value) if isinstance(value, list | tuple) else change(value)


def leaves(value, kind):
    found = []
    mapped(found.append, value)
    return [each for each in found if isinstance(each, kind)]


def _factor(values):
    """A number from 1 to 2 that changes with the type or the value of any argument that is not a tensor."""
    text = repr(mapped(lambda each: "tensor" if isinstance(each, kw.Tensor) else each, values))
    return 1 + zlib.crc32(text.encode()) / 2**32


def _weighted_squares(values):
    total = core.mul(values[0], 0)
    for weight, tensor in enumerate(leaves(values, kw.Tensor), 1):
        total = core.add(total, core.mul(core.square(tensor), weight))
    return core.contiguous(core.mul(total, _factor(values)))


@dataclasses.dataclass
class Case:
    op: kw.Operator
    kind: str
    types: list[str]
    args: list  # with NumPy's arrays
    kwargs: dict

    def direct(self):
        """The results of Keyway's own call, the new values of what it wrote, and the gradients of the first result's
        sum of squares."""
        args, kwargs = mapped(lambda x: kw.tensor(x) if isinstance(x, np.ndarray) else x, (self.args, self.kwargs))
        if self.kind == "writer":
            results = [self.op(*args, **kwargs), args[1]]
            return [each.numpy() for each in results], None
        args, kwargs = mapped(lambda x: kw.requires_grad(x) if isinstance(x, kw.Tensor) else x, (args, kwargs))
        results = leaves(self.op(*args, **kwargs), kw.Tensor)
        gradients = kw.grad(core.sum_to_size(core.square(results[0]), []), leaves((args, kwargs), kw.Tensor))
        return [kw.detach(each).numpy() for each in results], [each.numpy() for each in gradients]


def generate(lib, seed, types=tuple(TYPES)):
    """Defines an operator in `lib`, and returns a call of it. Consecutive seeds go through every type and kind."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    kind = KINDS[(seed + seed // len(types)) % len(KINDS)]
    chosen = [types[seed % len(types)], *rng.choices(types, k=rng.randrange(4))]
    rng.shuffle(chosen)

    def array(shape):
        return np.asarray(numbers.uniform(0.5, 1.5, shape), order=rng.choice("CF"))

    texts, args, kwargs = ["Tensor x"], [array((3, 4))], {}
    if kind == "writer":
        texts.append("Tensor(a!) state")
        args.append(array((3, 4)))
    star, by_name, needs_default = rng.randrange(len(chosen) + 2), False, False
    for i, type_text in enumerate(chosen):
        values, defaults = TYPES[type_text]
        if i == star or (needs_default and not defaults and "*" not in texts):
            texts += [] if "*" in texts else ["*"]
            by_name = True
        default = rng.choice(defaults) if defaults and (needs_default or rng.random() < 0.4) else None
        needs_default = needs_default or default is not None
        texts.append(f"{type_text} a{i}" + (f"={default}" if default else ""))
        value = mapped(lambda x: array(rng.choice([(3, 4), (4,), ()])) if x == "tensor" else x, rng.choice(values))
        if default and rng.random() < 0.5:
            by_name = True
        elif by_name:
            kwargs[f"a{i}"] = value
        else:
            args.append(value)

    results = {"composite": "(Tensor, Tensor[], Tensor?)", "rule": "(Tensor, Tensor)", "meta": "Tensor"}
    schema = f"generated{seed}({', '.join(texts)}) -> {results.get(kind, 'Tensor')}"
    return Case(_define(lib, schema, kind), kind, chosen, args, kwargs)


def _define(lib, schema, kind):
    def kernel(*args, **kwargs):
        y = _weighted_squares([*args, *kwargs.values()])
        if kind == "writer":
            core.add_(args[1], y)
        if kind == "composite":
            return y, [core.transpose(y, 0, 1), args[0]], None
        return (y, core.contiguous(core.to(y, kw.int32))) if kind == "rule" else y

    if kind in ("composite", "writer"):
        return lib.op(schema)(kernel)
    op = lib.op(schema, backend="CPU")(kernel)
    if kind == "rule":
        lib.shapes(op, "x[*s] -> x[*s], int32[*s]")
    else:
        lib.meta(op)(lambda x, *args, **kwargs: core.empty(x.shape, x.options))

    @lib.derivative(op)
    def _(call):
        values = [call.arg(i) for i in range(schema.partition(") ->")[0].count(" a") + 1)]
        weights, scaled = iter(range(1, 99)), core.mul(call.grad(), 2 * _factor(values))

        def gradient(value):
            if not leaves(value, kw.Tensor):
                return None
            if isinstance(value, list):
                return [gradient(item) for item in value]
            return core.mul(core.mul(scaled, value), next(weights))

        return [gradient(value) for value in values]

    return op
