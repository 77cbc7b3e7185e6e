"""Launches every step of a factorization, with one column for a work-item and with a span."""

import numpy as np

from simmodel.data.sparse import Dense
from simmodel.program.device import find_device
from simmodel.program.factors import Problem
from simmodel.workloads.factors import device

device.GRAM_ROWS = 4  # so that few rows make several parts, and the interpreter is quick
for span, modes, solver in ((1, 2, "mu"), (4, 3, "als"), (4, 2, "hals")):
    problem = Problem((1,) * modes, False, 5, np.dtype(np.float32), solver)
    kernels = device.DeviceKernels(find_device("opencl"), problem, span)
    kernels.warm_up(min_items=[0])
    block = np.ones((3, 2), np.float32)
    kernels.hold(tile := Dense(block.T[1:], block))
    kernels.multiply(tile, 0, [3], 1, 5, 20)
