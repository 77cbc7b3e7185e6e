"""Mutable state that Python and kernels share through a single pointer.

Numba passes a tuple of arrays field by field and counts references to each, which costs more than
simulating a message. A `Block` is an array of 64-bit slots instead. Scalars are stored in it, and
arrays as an address and a length. Python owns the arrays, so kernels count no references.
"""

from __future__ import annotations

import operator
from typing import Any, ClassVar, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import load_item, populate_array, store_item
from numpy.typing import DTypeLike, NDArray

B = TypeVar("B", bound="Block")
_WORD = ir.IntType(64)


class _BlockType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(f"Block({name})")

    @property
    def key(self) -> Any:
        return self.name, tuple(self.fields.items())


class _TableType(types.Array):
    """An array whose indices are never negative, which saves a test on every access."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, 1, "C", name=f"Table({dtype})")


class _Field:
    """The descriptor of one field of a block. Each field takes two slots."""

    def __init__(self, numba_type: Any, dtype: DTypeLike | None = None) -> None:
        self.numba_type, self.dtype = numba_type, dtype
        self.is_int, self.is_float = numba_type == types.int64, numba_type == types.float64
        self.slot = 0

    def __get__(self, block: Block, owner: type) -> Any:
        if self.is_int:
            return block.words[self.slot]
        return block.reals[self.slot] if self.is_float else block.owned[self.slot]

    def __set__(self, block: Block, value: Any) -> None:
        if self.is_int:
            block.words[self.slot] = int(value)
        elif self.is_float:
            block.reals[self.slot] = float(value)
        elif self.dtype is None:
            block.owned[self.slot], block.words[self.slot] = value, value.address
        else:
            array = block.owned[self.slot] = np.ascontiguousarray(value, self.dtype)
            block.words[self.slot], block.words[self.slot + 1] = array.ctypes.data, len(array)


def int_field() -> int:
    """Declare an int64 field."""
    return cast(int, _Field(types.int64))


def float_field() -> float:
    """Declare a float64 field."""
    return cast(float, _Field(types.float64))


def array_field(dtype: DTypeLike) -> NDArray[Any]:
    """Declare a 1-D array field. Only Python may replace the array, between kernel calls."""
    return cast(NDArray[Any], _Field(_TableType(numba.from_dtype(np.dtype(dtype))), dtype))


def block_field(kind: type[B]) -> B:
    """Declare a field that refers to another block."""
    return cast(B, _Field(kind._numba_type_))


def record_dtype(**fields: DTypeLike) -> np.dtype[Any]:
    """Return an aligned structured dtype, for the elements of an array field."""
    return np.dtype(list(fields.items()), align=True)


class Block:
    """A struct that Python and kernels share. Subclasses declare their fields as attributes."""

    _numba_type_: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        fields = {name: item for name, item in vars(cls).items() if isinstance(item, _Field)}
        for index, item in enumerate(fields.values()):
            item.slot = 2 * index
        cls._numba_type_ = _BlockType(cls.__name__, {n: f.numba_type for n, f in fields.items()})

    def __init__(self, **values: Any) -> None:
        slots = np.zeros(2 * len(self._numba_type_.fields), np.int64)
        self.words: Any = slots.data
        self.reals: Any = slots.view(np.float64).data
        self.address: int = slots.ctypes.data
        self.owned: dict[int, Any] = {}
        for name, value in values.items():
            setattr(self, name, value)


def _slot(builder: Any, block_type: _BlockType, block: Any, name: str, second: int = 0) -> Any:
    index = 2 * list(block_type.fields).index(name) + second
    return builder.gep(builder.bitcast(block, _WORD.as_pointer()), [_WORD(index)])


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _BlockType

    def generic_resolve(self, block_type: _BlockType, name: str) -> Any:
        return block_type.fields.get(name)


def _unbox(block_type: _BlockType, block: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(block, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


def _load(context: Any, builder: Any, block_type: _BlockType, block: Any, name: str) -> Any:
    kind, slot = block_type.fields[name], _slot(builder, block_type, block, name)
    if not isinstance(kind, types.Array):
        return builder.load(builder.bitcast(slot, context.get_value_type(kind).as_pointer()))
    array = context.make_array(kind)(context, builder)
    item_bytes = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    populate_array(
        array,
        data=builder.load(builder.bitcast(slot, array.data.type.as_pointer())),
        shape=[builder.load(_slot(builder, block_type, block, name, 1))],
        strides=[item_bytes],
        itemsize=item_bytes,
        meminfo=None,
    )
    return array._getvalue()


def _store(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (block_type, value_type), (block, value) = signature.args, arguments
    value = context.cast(builder, value, value_type, block_type.fields[name])
    slot = _slot(builder, block_type, block, name)
    builder.store(value, builder.bitcast(slot, value.type.as_pointer()))


def _item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(array.data, [index], inbounds=True)


def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    item = _item(context, builder, signature, arguments)
    return load_item(context, builder, signature.args[0], item)


def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table_type, _, value_type = signature.args
    value = context.cast(builder, arguments[2], value_type, table_type.dtype)
    store_item(context, builder, table_type, value, _item(context, builder, signature, arguments))
    return context.get_dummy_value()


register_model(_TableType)(models.ArrayModel)
lower_builtin(operator.getitem, _TableType, types.Integer)(_get_item)
lower_builtin(operator.setitem, _TableType, types.Integer, types.Any)(_set_item)
register_model(_BlockType)(models.OpaqueModel)
infer_getattr(_Attributes)
unbox(_BlockType)(_unbox)
lower_getattr_generic(_BlockType)(_load)
lower_setattr_generic(_BlockType)(_store)
