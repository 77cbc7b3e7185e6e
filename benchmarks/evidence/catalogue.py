"""All sets of evidence, in the order of the accuracy page."""

from . import (
    cloud,
    gpu_kernels,
    logged,
    mpifaun,
    mxnet,
    nccl,
    pico,
    planc,
    pollux,
    servers,
    transformers,
    uncalibrated,
)

_SOURCES = (
    transformers,
    pollux,
    servers,
    mxnet,
    pico,
    planc,
    mpifaun,
    cloud,
    logged,
    nccl,
    gpu_kernels,
    uncalibrated,
)
SETS = {each.name: each for source in _SOURCES for each in source.SETS}
