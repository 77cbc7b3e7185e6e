"""The sparse products beside this machine's roofs, measured in the same run, on one thread.

The compute roof is BLAS's on a large float32 product. The memory roof is the rate at which one core
sums an array far larger than its caches. A product's bytes are the factor rows that it reads.
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from simmodel.calibration.factorization import generate_operands, host_call
from simmodel.program import factors
from simmodel.program.kernels import Kernel
from simmodel.spec.units import show_bytes


def least_seconds(call, repeats=5):
    spans = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        spans.append(time.perf_counter() - began)
    return min(spans)


def main():
    square, long = np.ones((1536, 1536), np.float32), np.ones(2**27, np.float32)
    flops = 2 * len(square) ** 3 / least_seconds(lambda: square @ square)
    rate = long.nbytes / least_seconds(lambda: long @ long)
    print(f"roofs: {flops / 1e9:.0f} GFLOP/s, {rate / 1e9:.1f} GB/s\n")
    print("| product | k | factors | GFLOP/s | of the compute roof | GB/s | of the memory roof |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for label, name in (("matrix", factors.MATRIX_PRODUCT), ("tensor", factors.TENSOR_PRODUCT)):
        for size in (2**18, 2**29):
            for rank in (32, 128):
                kernel = Kernel(name, rank, size)
                call = host_call(kernel, generate_operands(kernel))
                entries = call.amount * rank / least_seconds(call.run)
                # A multiplication for each factor's entry, and an addition for each non-zero's.
                done = entries * (2 if label == "matrix" else 1.5)
                cells = f"{done / 1e9:.1f} | {done / flops:.0%} | {4 * entries / 1e9:.1f}"
                cells += f" | {4 * entries / rate:.0%}"
                print(f"| {label} | {rank} | {show_bytes(size)} | {cells} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
