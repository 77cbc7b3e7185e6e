"""The files that simmodel reads and writes: their schemas, units, errors and safe I/O."""
