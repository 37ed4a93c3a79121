"""The program in docs/kernels.md, built against the installed package."""

import re
import subprocess

import pytest

from servers import ROOT

pytestmark = pytest.mark.skipif(
    not (ROOT / "build/kernels/liblookback_kernels.a").exists(), reason="needs a build with nvcc"
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    page = (ROOT / "docs/kernels.md").read_text(encoding="utf-8")
    for language, name in [("cmake", "CMakeLists.txt"), ("cuda", "example.cu")]:
        (folder / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    for arguments in [
        ["--install", ROOT / "build", "--component", "kernels", "--prefix", folder / "prefix"],
        [
            "-S",
            folder,
            "-B",
            folder / "build",
            "-G",
            "Ninja",
            f"-DCMAKE_PREFIX_PATH={folder}/prefix",
        ],
        ["--build", folder / "build"],
    ]:
        subprocess.run(["cmake", *arguments], check=True)
    return folder / "build/example"


def test_it_builds(program):
    assert program.is_file()


def test_it_prints_what_the_page_says(program, server):
    if server.device == "cpu":
        pytest.skip("needs a GPU")
    assert subprocess.check_output([program], text=True) == "1991: 6\n2003: 7\n"
