"""Reading, generating and partitioning training data."""
