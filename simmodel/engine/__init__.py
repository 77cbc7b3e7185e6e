"""The discrete-event simulator, which runs programs on a machine."""
