import re
from pathlib import Path

import numpy as np
import pytest

from simmodel.cluster.fabric import Fabric
from simmodel.cluster.importers import import_cluster
from simmodel.cluster.nodes import Nodes
from simmodel.spec.errors import InputError
from simmodel.spec.loading import load_cluster


class Built:
    """A cluster whose network has been built, and found connected."""

    def __init__(self, cluster):
        self.cluster, self.network = cluster, cluster.network
        self.nodes = Nodes(cluster.nodes)
        self.fabric = Fabric(cluster.network, self.nodes)
        self.fabric.require_connected(np.arange(self.nodes.count))
        self.notes = "\n".join(cluster.assumptions)

    def links(self, source, target):
        return self.fabric.route(self.nodes.numbers[source], self.nodes.numbers[target])

    def path(self, source, target):
        """Microseconds, and the narrowest link's Gbit/s."""
        links = self.links(source, target)
        latency, bandwidth = self.fabric.latency_seconds[links], self.fabric.bandwidth[links]
        return pytest.approx((latency.sum() * 1e6, bandwidth.min() * 8e-9))


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).parents[2] / "cases" / "clusters"


@pytest.fixture(scope="session")
def built():
    return Built


@pytest.fixture(scope="session")
def imported(tmp_path_factory):
    """Imports a text or a file, and checks that the cluster survives saving and loading."""
    folder = tmp_path_factory.mktemp("imported")

    def run(source, *more, **flags):
        if isinstance(source, str):
            (folder / "site").write_text(source, encoding="utf-8")
            source = folder / "site"
        cluster = import_cluster(source, *more, **flags)
        cluster.save(folder / "cluster.yaml", force=True)
        assert load_cluster(str(folder / "cluster.yaml"))[0] == cluster
        return Built(cluster)

    return run


@pytest.fixture(scope="session")
def refusal(imported):
    """The message for a bad input, from the file's name on."""

    def run(text, **flags):
        with pytest.raises(InputError) as caught:
            imported(text, **flags)
        return re.sub(r"^.*/(?=site:)", "", caught.value.where) + f": {caught.value.problem}"

    return run
