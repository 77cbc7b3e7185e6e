"""Model D: workers fetch rows from servers and return changes, each at its own pace."""
