"""Record what programs do under any driver, and analyse and export the record."""
