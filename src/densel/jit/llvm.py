"""LLVM code generation for the operations that `densel.jit.simd` documents.

Each public function is paired by name with one in `simd`. It takes the typing context and the numba
types of the arguments, and returns a signature and a function that emits LLVM instructions, as
`numba.extending.intrinsic` expects.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

VECTOR_BYTES = 64
"""The size of a cache line, and of the widest SIMD register of current processors."""
TILE_SIZE = 8
"""The side length of the square of bytes that `transpose_tile` transposes in registers."""


class SimdVectorType(types.Type):
    """The numba type of a vector of `width` lanes, which by default fill `VECTOR_BYTES`."""

    def __init__(self, dtype: Any, width: int = 0) -> None:
        self.dtype = dtype
        self.width = width or VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"SimdVector({dtype}, {self.width})")


@register_model(SimdVectorType)
class _SimdVectorModel(models.PrimitiveModel):
    """Represents a `SimdVectorType` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: SimdVectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.width))


def _emit_address(
    context: Any, builder: Any, arg_types: Any, args: Any, vector_type: SimdVectorType
) -> Any:
    """Emit a vector pointer to `array[index]`, where `args` starts with `array` and `index`."""
    array_type, index_type = arg_types[:2]
    is_tuple = isinstance(index_type, types.BaseTuple)
    if is_tuple:
        typed_indices = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True))
    else:
        typed_indices = [(args[1], index_type)]
    indices = [context.cast(builder, value, dtype, types.intp) for value, dtype in typed_indices]
    array = context.make_array(array_type)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, context.get_value_type(vector_type).as_pointer())


def _make_shuffle_mask(lane_indices: Any) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(lane_indices)), list(lane_indices))


def _emit_shuffle(builder: Any, vector: Any, lane_indices: Any) -> Any:
    return builder.shuffle_vector(vector, vector, _make_shuffle_mask(lane_indices))


def _emit_intrinsic_call(builder: Any, name: str, args: Any) -> Any:
    """Emit a call of `llvm.<name>`, whose arguments and result all have one vector type."""
    llvm_type = args[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(llvm_type, [llvm_type] * len(args)),
        f"llvm.{name}.v{llvm_type.count}{llvm_type.element.intrinsic_name}",
    )
    return builder.call(function, args)


def _emit_less(builder: Any, left: Any, right: Any) -> Any:
    """Emit `left < right` for each lane. Integers are compared as unsigned."""
    if isinstance(left.type.element, ir.IntType):
        return builder.icmp_unsigned("<", left, right)
    return builder.fcmp_ordered("<", left, right)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _emit_reduction(builder: Any, vector: Any, emit_operation: Callable[..., Any]) -> Any:
    """Emit a tree reduction that combines the two halves of `vector` until one lane remains."""
    while vector.type.count > 1:
        half = vector.type.count // 2
        lower_half = _emit_shuffle(builder, vector, range(half))
        upper_half = _emit_shuffle(builder, vector, range(half, 2 * half))
        vector = emit_operation(builder, lower_half, upper_half)
    return builder.extract_element(vector, ir.Constant(ir.IntType(32), 0))


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _emit_address(context, builder, signature.args, args, signature.return_type)
    return builder.load(address, align=1)


def _emit_splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector_type = signature.return_type
    vector = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    vector = builder.insert_element(vector, args[0], ir.Constant(ir.IntType(32), 0))
    return _emit_shuffle(builder, vector, [0] * vector_type.width)


def _emit_tile_row_addresses(context: Any, builder: Any, arg_types: Any, args: Any) -> list[Any]:
    """Emit a pointer to each row of the tile at `array[index]`, where `args` is (array, index)."""
    corner = _emit_address(
        context, builder, arg_types, args, SimdVectorType(types.uint8, TILE_SIZE)
    )
    array = context.make_array(arg_types[0])(context, builder, args[0])
    stride = builder.extract_value(array.strides, 0)
    offsets = [builder.mul(stride, stride.type(row)) for row in range(TILE_SIZE)]
    pointer_type = ir.VectorType(ir.IntType(8), TILE_SIZE).as_pointer()
    return [cgutils.pointer_add(builder, corner, offset, pointer_type) for offset in offsets]


def load(_: Any, array: Any, index: Any) -> Any:
    return SimdVectorType(array.dtype)(array, index), _emit_load


def load_as(_: Any, array: Any, index: Any, shape: Any) -> Any:
    return SimdVectorType(array.dtype, len(shape))(array, index, shape), _emit_load


def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    vector_type = SimdVectorType(array.dtype, vector.width)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _emit_address(context, builder, signature.args, args, vector_type)
        builder.store(args[2], address, align=1)

    return types.none(array, index, vector_type), emit_code


def transpose_tile(_: Any, source: Any, source_index: Any, target: Any, target_index: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source_addresses = _emit_tile_row_addresses(context, builder, signature.args[:2], args[:2])
        rows = [builder.load(address, align=1) for address in source_addresses]
        # Three perfect shuffles of eight rows transpose them.
        half = TILE_SIZE // 2
        interleaved = [lane // 2 + TILE_SIZE * (lane % 2) for lane in range(2 * TILE_SIZE)]
        for _ in range(3):
            rows = [
                builder.shuffle_vector(rows[row], rows[row + half], _make_shuffle_mask(lanes))
                for row in range(half)
                for lanes in (interleaved[:TILE_SIZE], interleaved[TILE_SIZE:])
            ]
        target_addresses = _emit_tile_row_addresses(context, builder, signature.args[2:], args[2:])
        for row, address in zip(rows, target_addresses, strict=True):
            builder.store(row, address, align=1)

    return types.none(source, source_index, target, target_index), emit_code


def splat(_: Any, value: Any) -> Any:
    return SimdVectorType(value)(value), _emit_splat


def splat_as(_: Any, value: Any, shape: Any) -> Any:
    return SimdVectorType(value, len(shape))(value, shape), _emit_splat


def extract_lane(_: Any, vector: Any, index: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(args[0], args[1])

    return vector.dtype(vector, types.int64), emit_code


def to_float32(_: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(signature.return_type))

    return SimdVectorType(types.float32)(vector), emit_code


def sqrt(_: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_intrinsic_call(builder, "sqrt", args)

    return vector(vector), emit_code


def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_intrinsic_call(builder, "fmuladd", args)

    return left(left, right, addend), emit_code


def where_less(_: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_emit_less(builder, args[0], args[1]), args[2], args[3])

    return if_true(left, right, if_true, if_false), emit_code


def compare_less(_: Any, left: Any, right: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(_emit_less(builder, args[0], args[1]), ir.IntType(left.width))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(left, right), emit_code


def reduce_sum(_: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_reduction(builder, args[0], ir.IRBuilder.fadd)

    return vector.dtype(vector), emit_code


def reduce_max(_: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_reduction(builder, args[0], _emit_maximum)

    return vector.dtype(vector), emit_code


def count_ones(_: Any, word: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit_code


def count_trailing_zeros(_: Any, word: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.uint64), emit_code


def _register_operator(operation: Any, float_instruction: str, integer_instruction: str) -> None:
    """Overload the binary `operation` for two vectors of the same type."""

    def build_intrinsic(_: Any, left: Any, right: Any) -> Any:
        is_float = isinstance(left.dtype, types.Float)
        instruction = float_instruction if is_float else integer_instruction

        def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], args[1])

        return left(left, right), emit_code

    apply_operation: Any = extending.intrinsic(build_intrinsic)

    # No annotations, since numba requires this signature to equal the lambda's.
    @overload(operation)
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, SimdVectorType) and left == right:
            return lambda left, right: apply_operation(left, right)
        return None


_register_operator(operator.add, "fadd", "add")
_register_operator(operator.sub, "fsub", "sub")
_register_operator(operator.mul, "fmul", "mul")
_register_operator(operator.truediv, "fdiv", "sdiv")
