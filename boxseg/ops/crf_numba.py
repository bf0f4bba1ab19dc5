"""The CRF's mean-field step on the CPU: gather, softmax and spread in one pass, with no belief stored."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from boxseg.structures.jit import kernel

Floats = NDArray[np.float32]
_LANES = 8
_CORNERS = 6 + 3  # of a point's simplices in the two lattices
_BLOCK = 64  # points whose exponentials are taken in one loop
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), _LANES)(lanes))


# numba turns a loop over eight floats into eight scalar operations, so the two that matter are spelt out.
@intrinsic  # type: ignore[untyped-decorator]
def _add_scaled(_: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """`target[at:at+8] += factor * source[start:start+8]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to, of = (_pointer(context, builder, signature.args[k], *values[k : k + 2]) for k in (0, 2))
        factors = _shuffled(builder, builder.insert_element(_VECTOR(None), values[4], ir.IntType(32)(0)), [0] * _LANES)
        product = builder.fmul(factors, builder.load(of, align=4), flags=["fast"])
        builder.store(builder.fadd(builder.load(to, align=4), product, flags=["fast"]), to, align=4)

    return types.void(target, types.int64, source, types.int64, types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def _max_and_sum(_: Any, source: Any, start: Any) -> Any:
    """Of `source[start:start+8]`; the compiler drops the one that is not used."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        top = total = builder.load(_pointer(context, builder, signature.args[0], *values), align=4)
        for step in (4, 2, 1):
            partners = [lane ^ step for lane in range(_LANES)]
            other = _shuffled(builder, top, partners)
            top = builder.select(builder.fcmp_ordered(">", top, other), top, other)
            total = builder.fadd(total, _shuffled(builder, total, partners))
        results = [builder.extract_element(vector, ir.IntType(32)(0)) for vector in (top, total)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.float32, 2)(source, types.int64), generate


@kernel
def _exponentiate(values: Floats) -> None:
    """exp of values at most 0, as (a cubic in x/64) to the 64th power, which vectorises."""
    for i in range(len(values)):
        x = max(values[i], np.float32(-24)) * np.float32(1 / 64)
        y = np.float32(1) + x * (np.float32(1) + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
        for _ in range(6):
            y *= y
        values[i] = y


@kernel
def _update(
    vertices: NDArray[np.int32],
    weights: Floats,
    scores: Floats,
    messages: Floats,
    sums: Floats,
    unrolled: tuple[int, ...],
) -> None:
    # A tuple's length is known when compiling, so with few classes the loops over them unroll.
    classes = _LANES * len(unrolled) if len(unrolled) else len(scores) // len(vertices)
    buffer, ones = np.empty(_BLOCK * classes, np.float32), np.ones(_LANES, np.float32)
    for first in range(0, len(vertices), _BLOCK):
        count = min(_BLOCK, len(vertices) - first)
        buffer[:] = 0
        for p in range(count):
            at, top = p * classes, np.float32(-1e30)
            for c in range(0, classes, _LANES):
                _add_scaled(buffer, at + c, scores, first * classes + at + c, 1)
                for k in range(_CORNERS):
                    _add_scaled(buffer, at + c, messages, vertices[first + p, k] * classes + c, weights[first + p, k])
                top = max(top, _max_and_sum(buffer, at + c)[0])
            for c in range(0, classes, _LANES):
                _add_scaled(buffer, at + c, ones, 0, -top)
        _exponentiate(buffer)
        for p in range(count):
            at, total = p * classes, np.float32(0)
            for c in range(0, classes, _LANES):
                total += _max_and_sum(buffer, at + c)[1]
            for k in range(_CORNERS):
                vertex, weight = vertices[first + p, k] * classes, weights[first + p, k] / total
                for c in range(0, classes, _LANES):
                    _add_scaled(sums, vertex + c, buffer, at + c, weight)


def fused_update(vertices: Tensor, weights: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """Like `portable_update`. The number of classes must be a multiple of 8."""

    def update(scores: Tensor, messages: Tensor) -> Tensor:
        sums, vectors = torch.zeros_like(messages), scores.shape[1] // _LANES
        flat = (tensor.view(-1).numpy() for tensor in (scores, messages, sums))
        _update(vertices.numpy(), weights.numpy(), *flat, (0,) * vectors if vectors <= 4 else ())
        return sums

    return update
