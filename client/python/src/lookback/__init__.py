"""Scan, reduce-by-key and compaction on a Lookback server."""

from lookback._client import Client, connect, local
from lookback._connection import Stats
from lookback._errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    LookbackError,
    NotFoundError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)
from lookback._lazy import Column, where
from lookback._region import Region

__all__ = [
    "Client",
    "Column",
    "DeadlineExceededError",
    "InvalidArgumentError",
    "LookbackError",
    "NotFoundError",
    "Region",
    "ResourceExhaustedError",
    "Stats",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "connect",
    "local",
    "where",
]
