"""The `transformer` workload: its shape, from a file or from keys, and its operators."""
