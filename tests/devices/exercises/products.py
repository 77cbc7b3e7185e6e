"""Launches the product of a `compute` step, with one column for a work-item and with a span."""

from dataclasses import replace

import numpy as np

from simmodel.program.device import find_device
from simmodel.program.operators import Operator, Operators, Products
from simmodel.program.products import DeviceMultiplier, OperatorWork

work = OperatorWork(np.array([0]), Operators((Operator("product", 0, Products(1, 3, 7, 19)),), 32))
for processor in ("cpu", "gpu"):
    device = find_device("opencl")
    device.info = replace(device.info, processor=processor)
    DeviceMultiplier([work], 0, 0, device, 0).run(work)
