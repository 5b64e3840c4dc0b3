"""A vector of 16 float32 lanes for kernels, with + - * /. LLVM lowers it to AVX-512, AVX2 or NEON."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from corpusmill.base.jit import mark_compiled
from corpusmill.base.machine import I32, address, call, repeat

mark_compiled(__name__)

LANES = 16
_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)
_WORDS = ir.VectorType(I32, LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)


def aligned_matrix(rows: int, dim: int) -> np.ndarray:
    """Zeroed float32 rows, padded to whole vectors, each starting on a cache line."""
    width = -(-dim // LANES) * LANES
    raw = np.zeros(rows * width + LANES, np.float32)
    skip = (-raw.ctypes.data % 64) // 4
    return raw[skip : skip + rows * width].reshape(rows, width)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("f32x16")


f32x16 = _Vector()


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """16 items from a flat offset. A uint16 array holds bfloat16, the upper half of each float32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = _HALVES if array.dtype == types.uint16 else _VECTOR
        value = builder.load(address(context, builder, signature.args[0], args[0], args[1], stored, LANES), align=2)
        if stored is _VECTOR:
            return value
        return builder.bitcast(builder.shl(builder.zext(value, _WORDS), _WORDS([16] * LANES)), _VECTOR)

    return f32x16(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """The reverse of `load`, rounding to the nearest bfloat16 for a uint16 array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = args[2]
        if array.dtype == types.uint16:
            rounded = builder.add(builder.bitcast(value, _WORDS), _WORDS([0x7FFF] * LANES))
            value = builder.trunc(builder.lshr(rounded, _WORDS([16] * LANES)), _HALVES)
        builder.store(value, address(context, builder, signature.args[0], args[0], args[1], value.type, LANES), align=2)

    return types.void(array, types.intp, f32x16), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return f32x16(types.float32), lambda _c, builder, _s, args: repeat(builder, args[0], LANES)


@intrinsic
def clamp(_: Any, vector: Any, bound: Any) -> Any:
    """Each lane limited to plus or minus `bound`. NaN stays NaN."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        high = repeat(builder, args[1], LANES)
        low = builder.fneg(high)
        capped = builder.select(builder.fcmp_ordered(">", args[0], high), high, args[0])
        return builder.select(builder.fcmp_ordered("<", capped, low), low, capped)

    return f32x16(f32x16, types.float32), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return call(builder, "llvm.vector.reduce.fadd.v16f32", _FLOAT, [_FLOAT(-0.0), args[0]], fastmath=("reassoc",))

    return types.float32(f32x16), build


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """Lane i is the total of vectors[i], for up to 8 vectors, and lane 8 + i repeats it. Cheaper than 8 `total`s."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def halve(a: Any, b: Any, lanes: list[int], gap: int) -> Any:
            return builder.fadd(*(builder.shuffle_vector(a, b, _WORDS([i + s for i in lanes])) for s in (0, gap)))

        level = [builder.extract_value(args[0], i) for i in range(vectors.count)]
        level += [ir.Constant(_VECTOR, None)] * (8 - len(level))
        for gap in (8, 4, 2):
            lanes = [i for i in range(2 * LANES) if not i & gap]
            level = [halve(a, b, lanes, gap) for a, b in zip(level[::2], level[1::2], strict=True)]
        return halve(level[0], level[0], list(range(0, 2 * LANES, 2)), 1)

    return f32x16(vectors), build


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        # "contract" lets LLVM fuse a product and a sum.
        return f32x16(a, b), lambda _c, builder, _s, args: getattr(builder, instruction)(*args, flags=("contract",))

    def choose(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (Numba compares the two signatures)
        return (lambda a, b: apply(a, b)) if a == b == f32x16 else None

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
