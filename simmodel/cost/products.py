"""What matrix products, and the other operators of a neural network, cost on an accelerator."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..program.operators import Operators
from ..spec.accelerators import Profile


def peak_flops(profile: Profile, bits: int) -> float:
    """Return the peak rate of matrix products on numbers of so many bits."""
    return (bits == 16 and profile.tensor_flops) or profile.flops


def product_seconds(profile: Profile, bits: int, flops: Any, size_bytes: Any) -> Any:
    """Return the time of matrix products without their launch, by the formula of `Matmul`.

    A profile without that curve has the plain roofline. `benchmarks/gemm.py` fits the curve.
    """
    compute, memory = flops / peak_flops(profile, bits), size_bytes / profile.memory_bandwidth
    if (curve := profile.matmul) is None:
        return np.maximum(compute, memory) / profile.efficiency
    compute, memory = compute / curve.flops_efficiency, memory / curve.memory_efficiency
    longer = np.maximum(compute, memory)
    ratio = np.minimum(compute, memory) / np.where(longer > 0, longer, 1)
    seconds = longer * (1 + ratio**curve.overlap) ** (1 / curve.overlap)
    return seconds + np.sqrt(curve.ramp * seconds)


def operator_seconds(profile: Profile, operators: Operators) -> float:
    """Return the time of operators in a row. The host dispatches them while the device works."""
    listed, bits = operators.listed, operators.bits
    flops, size_bytes = np.array([(each.flops, each.size_bytes) for each in listed], float).T
    rate = (profile.attention_efficiency or profile.efficiency) * peak_flops(profile, bits)
    bandwidth = (profile.elementwise_efficiency or profile.efficiency) * profile.memory_bandwidth
    others = np.maximum(flops / rate, size_bytes / bandwidth)
    products = product_seconds(profile, bits, flops, size_bytes) / profile.sustained
    seconds = np.where([each.kind == "product" for each in listed], products, others)
    on_device = float(seconds.sum()) + len(listed) * (profile.matmul or profile).launch
    return max(on_device, len(listed) * (profile.dispatch or 0.0))
