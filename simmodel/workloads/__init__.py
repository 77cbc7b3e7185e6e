"""The workloads, which say what is computed. Each has a module or a folder."""
