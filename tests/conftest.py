import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from accelerated import NO_GPU
from hypothesis import HealthCheck, settings
from scenes import write_uci

from simmodel.spec.plugins import STRATEGIES, WORKLOADS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

gc.set_threshold(100_000)  # as the command line does

QUICK_FOLDERS = ("tests/cluster/", "tests/cost/", "tests/data/", "tests/spec/")
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NO_SHARED_DATA = "the public data sets are not in ../shared/data"


@pytest.fixture(scope="session")
def shared():
    """Public data that may not be redistributed. Tests that read it are extra."""
    if not SHARED_DATA.is_dir():
        pytest.skip(NO_SHARED_DATA)
    return SHARED_DATA


@pytest.fixture(autouse=True)
def no_plugins(monkeypatch):
    """One that a test loads would stay for the rest of the process."""
    monkeypatch.setenv("SIMMODEL_PLUGINS", "")
    monkeypatch.setattr(sys, "path", list(sys.path))
    for registry in (WORKLOADS, STRATEGIES):
        monkeypatch.setitem(vars(registry), "_named", {})


def pytest_collection_modifyitems(items):
    """Quick files come last, so that pytest's processes end together."""
    items.sort(key=lambda item: item.nodeid.startswith(QUICK_FOLDERS))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI a skip is a failure, unless it is for a GPU or for data that cannot be shipped."""
    report = yield
    excused = any(reason in str(report.longrepr) for reason in (NO_SHARED_DATA, NO_GPU))
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def counts():
    """Skewed documents × words, with empty documents and unused words."""
    draws = np.random.default_rng(1)
    matrix = draws.poisson(12 / np.arange(1, 121), (60, 120))
    matrix[[0, 17, 59]] = matrix[:, [5, 119]] = 0
    return matrix


@pytest.fixture(scope="session")
def corpus(counts, tmp_path_factory):
    return write_uci(tmp_path_factory.mktemp("data") / "docword.txt", counts)
