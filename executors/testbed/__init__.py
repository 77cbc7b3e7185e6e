"""The test bed: a scenario's network on one machine, as Linux namespaces and shaped links."""
