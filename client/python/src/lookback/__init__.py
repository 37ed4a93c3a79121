"""Scan, reduce-by-key and compaction of NumPy arrays on a Lookback server."""

from lookback._client import Client, LookbackError, Stats, connect

__all__ = ["Client", "LookbackError", "Stats", "connect"]
