"""The `opencl` device, through PyOpenCL."""

from __future__ import annotations

import functools
import os
import warnings
from pathlib import Path
from typing import Any

from simmodel.program.device import DEVICE_KEY, Defines, Device, DeviceInfo, Module, with_defines
from simmodel.spec.accelerators import Processor
from simmodel.spec.arrays import Array
from simmodel.spec.errors import InputError, RunError

CHOICE_VARIABLE = "SIMMODEL_OPENCL_DEVICE"
_PRELUDE = Path(__file__).with_suffix(".h")
_NO_DRIVER = (
    "there is no OpenCL device; install your GPU's or FPGA's OpenCL driver, "
    "or PoCL to use the processor (apt install pocl-opencl-icd)"
)


def _import_pyopencl() -> Any:
    try:
        import pyopencl
    except ImportError as error:
        problem = f"PyOpenCL does not load ({error}); install simmodel's `opencl` extra"
        raise InputError(f"{problem}: pip install '.[opencl]'", key=DEVICE_KEY) from None
    return pyopencl


def _info(device: Any) -> DeviceInfo:
    types = _import_pyopencl().device_type
    processor: Processor = (
        "cpu" if device.type & types.CPU else "gpu" if device.type & types.GPU else "fpga"
    )
    return DeviceInfo(
        device.name.strip(),
        device.platform.name.strip(),
        processor,
        device.global_mem_size,
        device.max_mem_alloc_size,
        device.max_work_group_size,
    )


@functools.cache
def _installed() -> list[Any]:
    cl, found = _import_pyopencl(), []
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # the loader reports having no platform as an error
        platforms = []
    for platform in platforms:
        try:
            found += platform.get_devices()
        except cl.Error:  # and so does a driver whose hardware is absent
            continue
    return found


def _chosen() -> list[Any]:
    """Return the first accelerator and those of the same model, or else the processor."""
    found = _installed()
    if not found:
        raise InputError(_NO_DRIVER, key=DEVICE_KEY)
    names = [f"{info.platform}: {info.name}" for info in map(_info, found)]
    wanted = os.environ.get(CHOICE_VARIABLE, "")
    found = [d for d, name in zip(found, names, strict=True) if wanted.lower() in name.lower()]
    if not found:
        problem = f"no OpenCL device has '{wanted}' in its name; there are {'; '.join(names)}"
        raise InputError(problem, where=CHOICE_VARIABLE)
    first = _info(min(found, key=lambda device: _info(device).processor == "cpu"))
    return [d for d in found if (_info(d).platform, _info(d).name) == (first.platform, first.name)]


def devices() -> list[DeviceInfo]:
    """Return the devices that a run would use."""
    return [_info(device) for device in _chosen()]


def installed() -> list[DeviceInfo]:
    """Return every OpenCL device of this machine."""
    return [_info(device) for device in _installed()]


def open_device(number: int, limit_bytes: int | None) -> OpenclDevice:
    return OpenclDevice(_chosen()[number], limit_bytes)


@functools.cache
def _context(device: Any) -> Any:
    return _import_pyopencl().Context([device])


@functools.cache
def _program(device: Any, name: str, text: str) -> Any:
    cl = _import_pyopencl()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            # Without -w, PoCL's compiler prints a count of warnings about wide vectors.
            return cl.Program(_context(device), _PRELUDE.read_text() + text).build(["-w"])
    except cl.Error as error:
        raise RunError(f"{name} does not compile for {device.name}: {error}") from None


class OpenclDevice(Device):
    """One worker's OpenCL device, with a command queue of its own."""

    def __init__(self, device: Any, limit_bytes: int | None) -> None:
        super().__init__(_info(device), limit_bytes)
        self._cl, self._device = _import_pyopencl(), device
        self._queue = self._cl.CommandQueue(_context(device))

    def finish(self) -> None:
        self._queue.finish()

    def _allocate(self, size_bytes: int) -> Any:
        """Allocate at least one byte, since OpenCL rejects an empty buffer."""
        flags = self._cl.mem_flags.READ_WRITE
        return self._cl.Buffer(_context(self._device), flags, max(size_bytes, 1))

    def _upload(self, handle: Any, data: Array, offset_bytes: int) -> None:
        self._cl.enqueue_copy(self._queue, handle, data, dst_offset=offset_bytes)

    def _download(self, data: Array, handle: Any, offset_bytes: int) -> None:
        self._cl.enqueue_copy(self._queue, data, handle, src_offset=offset_bytes)

    def build(self, source: Path, defines: Defines | None = None) -> Module:
        """Compile a source. A kernel object holds its arguments, so each queue gets its own."""
        kernels = _program(self._device, source.name, with_defines(source, defines)).all_kernels()
        return Module({kernel.function_name: kernel for kernel in kernels})

    def _launch(self, kernel: Any, groups: int, group: int, arguments: list[Any]) -> None:
        for index, argument in enumerate(arguments):
            kernel.set_arg(index, argument)
        self._cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * group,), (group,))
