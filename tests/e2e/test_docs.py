"""The Python in the docs prints what its comments say."""

import re

import pytest

from servers import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/clients.md"])
def test_python_example(page, server, monkeypatch, capsys):
    monkeypatch.setenv("LOOKBACK_ADDRESS", server.address)
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", code)
