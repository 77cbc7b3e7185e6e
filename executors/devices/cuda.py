"""The `cuda` device, through CuPy."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from simmodel.program.device import (
    DEVICE_KEY,
    Defines,
    Device,
    DeviceInfo,
    Matrix,
    Module,
    SparseMatrix,
    with_defines,
)
from simmodel.spec.arrays import Array
from simmodel.spec.errors import InputError, RunError

_PRELUDE = Path(__file__).with_suffix(".h")
_ENTRY = re.compile(r"\.entry\s+(\w+)")


class CudaAlgebra:
    """Matrix products through cuBLAS and cuSPARSE."""

    def __init__(self, device: CudaDevice) -> None:
        self._device = device

    def _array(self, matrix: Matrix, dtype: np.dtype[Any]) -> Any:
        memory = matrix.buffer.handle.data + matrix.first * dtype.itemsize
        strides = matrix.down * dtype.itemsize, matrix.along * dtype.itemsize
        return self._device.cupy.ndarray((matrix.rows, matrix.columns), dtype, memory, strides)

    def dense_product(self, left: Matrix, right: Matrix, out: Matrix, dtype: np.dtype[Any]) -> None:
        with self._device.current():
            one, other, result = (self._array(each, dtype) for each in (left, right, out))
            self._device.cupy.dot(one, other, out=result)

    def sparse_product(
        self, left: SparseMatrix, right: Matrix, out: Matrix, dtype: np.dtype[Any]
    ) -> None:
        """Call cuSPARSE directly. CuPy's wrapper would copy the operands to column-major order."""
        cupy, cusparse = self._device.cupy, import_module("cupy_backends.cuda.libs").cusparse
        real = cupy.cuda.runtime.CUDA_R_32F if dtype == np.float32 else cupy.cuda.runtime.CUDA_R_64F
        pointers = [each.handle.data.ptr for each in (left.rows, left.columns, left.values)]
        create = cusparse.createCsr if left.compressed else cusparse.createCoo
        types = [cusparse.CUSPARSE_INDEX_32I] * (1 + left.compressed)
        alpha, beta = np.array(1, dtype), np.array(not left.compressed, dtype)
        with self._device.current(), ExitStack() as descriptors:
            sizes = out.rows, right.rows, left.entries
            operands = [create(*sizes, *pointers, *types, cusparse.CUSPARSE_INDEX_BASE_ZERO, real)]
            descriptors.callback(cusparse.destroySpMat, operands[0])
            for matrix in (right, out):
                pointer = matrix.buffer.handle.data.ptr + matrix.first * dtype.itemsize
                shape = matrix.rows, matrix.columns, matrix.down
                operands.append(
                    cusparse.createDnMat(*shape, pointer, real, cusparse.CUSPARSE_ORDER_ROW)
                )
                descriptors.callback(cusparse.destroyDnMat, operands[-1])
            no_transpose = cusparse.CUSPARSE_OPERATION_NON_TRANSPOSE
            call = (
                cupy.cuda.device.get_cusparse_handle(),
                no_transpose,
                no_transpose,
                alpha.ctypes.data,
            )
            rest = (
                *operands[:2],
                beta.ctypes.data,
                operands[2],
                real,
                cusparse.CUSPARSE_MM_ALG_DEFAULT,
            )
            workspace = cupy.empty(cusparse.spMM_bufferSize(*call, *rest), "int8")
            cusparse.spMM(*call, *rest, workspace.data.ptr)


def _import_cupy() -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a missing toolkit is explained by the next error
            import cupy
    except ImportError as error:
        reason = next((line for line in str(error).splitlines() if line.strip("= ")), "")
        problem = f"CuPy does not load ({reason}); install simmodel's `cuda` extra"
        raise InputError(f"{problem}: pip install '.[cuda]'", key=DEVICE_KEY) from None
    return cupy


def _info(number: int) -> DeviceInfo:
    runtime = _import_cupy().cuda.runtime
    found, version = runtime.getDeviceProperties(number), runtime.driverGetVersion()
    return DeviceInfo(
        found["name"].decode(),
        f"CUDA {version // 1000}.{version % 1000 // 10}",
        "gpu",
        found["totalGlobalMem"],
        found["totalGlobalMem"],
        found["maxThreadsPerBlock"],
    )


def devices() -> list[DeviceInfo]:
    """Return the visible GPUs, or raise an `InputError` that says why there are none."""
    runtime = _import_cupy().cuda.runtime
    try:
        count, reason = runtime.getDeviceCount(), "none is visible"
    except runtime.CUDARuntimeError as error:  # with no GPU it raises, and does not return 0
        count, reason = 0, str(error).partition(":")[0]
    if not count:
        problem = f"there is no CUDA GPU ({reason}); it needs an NVIDIA GPU and a driver"
        raise InputError(f"{problem} for CUDA 13, and `nvidia-smi` shows both", key=DEVICE_KEY)
    return [_info(number) for number in range(count)]


installed = devices


def open_device(number: int, limit_bytes: int | None) -> CudaDevice:
    return CudaDevice(number, limit_bytes)


@functools.cache
def compiled_kernels(name: str, text: str, architecture: str) -> list[str]:
    """Compile a source with NVRTC, which needs no GPU, and return the names of its kernels."""
    _import_cupy()
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(_PRELUDE.read_text() + text, name, [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture=sm_{architecture}"])
        return _ENTRY.findall(bytes(nvrtc.getPTX(program)).decode())
    except nvrtc.NVRTCError:
        log = nvrtc.getProgramLog(program)
        raise RunError(f"{name} does not compile for sm_{architecture}: {log}") from None
    finally:
        nvrtc.destroyProgram(program)


class CudaDevice(Device):
    """One worker's GPU, with a stream of its own."""

    def __init__(self, number: int, limit_bytes: int | None) -> None:
        super().__init__(_info(number), limit_bytes)
        self.cupy, self._number = _import_cupy(), number
        self.algebra = CudaAlgebra(self)
        with self.cupy.cuda.Device(number):
            self._stream = self.cupy.cuda.Stream(non_blocking=True)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Direct CuPy's calls, cuBLAS and cuSPARSE included, to this worker's GPU and stream."""
        with self.cupy.cuda.Device(self._number), self._stream:
            yield

    def finish(self) -> None:
        with self.current():
            self._stream.synchronize()

    def _allocate(self, size_bytes: int) -> Any:
        with self.current():
            return self.cupy.empty(size_bytes, "uint8")

    def _upload(self, handle: Any, data: Array, offset_bytes: int) -> None:
        with self.current():
            handle[offset_bytes : offset_bytes + data.size].set(data, self._stream)
            self._stream.synchronize()

    def _download(self, data: Array, handle: Any, offset_bytes: int) -> None:
        with self.current():
            handle[offset_bytes : offset_bytes + data.size].get(self._stream, out=data)
            self._stream.synchronize()

    def build(self, source: Path, defines: Defines | None = None) -> Module:
        name, text = source.name, with_defines(source, defines)
        with self.current():
            names = compiled_kernels(name, text, self.cupy.cuda.Device().compute_capability)
            module = self.cupy.RawModule(code=_PRELUDE.read_text() + text)
            return Module({kernel: module.get_function(kernel) for kernel in names})

    def _launch(self, kernel: Any, groups: int, group: int, arguments: list[Any]) -> None:
        with self.current():
            kernel((groups,), (group,), tuple(arguments))
