import pytest

import lookback
from servers import Server


@pytest.fixture(scope="session")
def server():
    """On the GPU, if there is one."""
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with lookback.connect(server.address, chunk_bytes=100_000) as connected:
        yield connected
