"""Generates the `lookback.v1` package from the contract, on every build."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateStubs(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not (Path(self.root) / "PKG-INFO").exists():  # an sdist has them already
            self._generate(Path(self.root).resolve().parents[1] / "proto")

    def _generate(self, protos: Path) -> None:
        source = Path(self.root) / "src"
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}"]
        messages = [f"--python_out={source}", f"--pyi_out={source}"]
        subprocess.run([*protoc, *messages, *map(str, protos.rglob("*.proto"))], check=True)
        service = str(protos / "lookback/v1/service.proto")
        subprocess.run([*protoc, f"--grpc_python_out={source}", service], check=True)
        (source / "lookback/v1/__init__.py").touch()
