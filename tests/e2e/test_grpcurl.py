"""A client that knows the server only by reflection."""

import json
import re
import shutil
import subprocess

import pytest

from servers import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl: ./run tools")


def run(command):
    return json.loads(subprocess.check_output(command, shell=True, timeout=30))


def test_the_readmes_call_works_as_typed(server):
    [command] = re.findall(r"```sh\n(grpcurl .*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    response = run(command.replace("127.0.0.1:50051", server.address))
    assert response["output"]["ints"] == ["3", "4", "8", "9", "14"]


def test_health_can_be_called(server):
    command = f"grpcurl -plaintext {server.address} grpc.health.v1.Health/Check"
    assert run(command) == {"status": "SERVING"}
