"""Machine operations on byte buffers that Numba does not offer. LLVM compiles them for whatever processor it is on.

All that leans on Numba's insides is here: its interface for code generation, and the undocumented option `_nrt`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic


def compiled_with(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba's `njit`, without the GIL, and cached if there is anywhere to write: a service account may have no home."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:
            return njit(nogil=True, **options)(function)

    return decorate


def _without_reference_counts() -> dict[str, bool]:
    """Code that allocates nothing needs none, and they cost more than the work. Without the option, it is slower."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {"_nrt": False} if hasattr(CPUTargetOptions, "_nrt") else {}


kernel = compiled_with(error_model="numpy", **_without_reference_counts())
inlined = njit(forceinline=True, error_model="numpy", **_without_reference_counts())

VECTOR = 64
_WORD = ir.IntType(64)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> Any:
    data = cgutils.create_struct_proxy(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> Any:
    return builder.load(_address(context, builder, signature, arguments, kind), align=1)


@intrinsic
def load_word(typing: Any, buffer: Any, at: Any) -> Any:
    """The eight bytes at `at`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, _WORD)

    return types.uint64(buffer, types.int64), generate


@intrinsic
def positions_of(typing: Any, buffer: Any, at: Any, byte: Any) -> Any:
    """A bit for each of the `VECTOR` bytes from `at` that equals `byte`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), VECTOR)
        first = builder.insert_element(vector(None), arguments[2], ir.IntType(32)(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR)(None))
        equal = builder.icmp_unsigned("==", _load(context, builder, signature, arguments, vector), repeated)
        return builder.bitcast(equal, _WORD)

    return types.int64(buffer, types.int64, types.uint8), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts to bring `array[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, number = _address(context, builder, signature, arguments, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", fnty=kind)
        builder.call(function, [address, number(0), number(3), number(1)])  # for reading, to keep, as data

    return types.void(array, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def folded_product(typing: Any, first: Any, second: Any) -> Any:
    """The two halves of a 128-bit product, joined by exclusive or."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.xor(builder.trunc(product, _WORD), builder.trunc(builder.lshr(product, wide(64)), _WORD))

    return types.uint64(types.uint64, types.uint64), generate
