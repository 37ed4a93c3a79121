"""Scan, reduce-by-key and compaction of Dask's arrays and dataframes, on a fleet of servers."""

from lookback.dask._fleet import Fleet

__all__ = ["Fleet"]
