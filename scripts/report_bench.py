"""Rewrites the kernel table and the chart in docs/ from lookback-kernel-bench's JSON.

usage: python scripts/report_bench.py RESULTS.json
"""

import json
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
CHARTED = [
    "scan/sum/i32/i32",
    "scan/sum/f32/f32",
    "compact/mask/i32/keep_50",
    "reduce_by_key/sum/i32/f32/runs_of_16",
]


@dataclass
class Timing:
    microseconds: float
    gigabytes_per_second: float
    of_copy: float
    vs_cub: float | None


Cases = dict[str, dict[int, Timing]]  # by name, then by rows


def read(path: Path) -> Cases:
    cases: Cases = defaultdict(dict)
    for run in json.loads(path.read_text())["benchmarks"]:
        if run.get("error_occurred"):
            sys.exit(f"{run['name']} failed: {run['error_message']}")
        name, rows = run["name"].split("/iterations")[0].rsplit("/", 1)
        cases[name][int(rows)] = Timing(
            run["real_time"], run["bytes_per_second"] / 1e9, run["of_copy"], run.get("vs_cub")
        )
    return cases


def table(cases: Cases) -> str:
    sizes = sorted(next(iter(cases.values())), reverse=True)
    header = ["Case", "µs", "Of copy", *(f"2^{rows.bit_length() - 1}" for rows in sizes)]
    header[3] = f"Times CUB: {header[3]}"
    lines = [header, ["---"] + ["--:"] * (len(header) - 1)]
    for name, timings in sorted(cases.items(), key=lambda case: case[0].startswith("general")):
        largest = timings[sizes[0]]
        ratios = [f"{ratio:.2f}" if (ratio := timings[rows].vs_cub) else "" for rows in sizes]
        lines.append(
            [f"`{name}`", f"{largest.microseconds:.0f}", f"{largest.of_copy:.3f}", *ratios]
        )
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def draw(cases: Cases) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lookback"})
    figure, axes = plt.subplots(
        2, 2, figsize=(9, 6), sharex=True, sharey=True, layout="constrained"
    )
    for name, plot in zip(CHARTED, axes.flat, strict=True):
        rows, timings = list(cases[name]), cases[name].values()
        plot.plot(rows, [t.gigabytes_per_second / t.of_copy for t in timings], "k--", label="copy")
        plot.plot(rows, [t.gigabytes_per_second for t in timings], "o-", label="Lookback")
        plot.plot(
            rows, [t.gigabytes_per_second / (t.vs_cub or 1) for t in timings], "s-", label="CUB"
        )
        plot.set_xscale("log", base=2)
        plot.set_xticks(rows)
        plot.set_title(name, fontsize=10)
        plot.grid(alpha=0.3)
    axes.flat[0].legend()
    figure.supxlabel("rows")
    figure.supylabel("GB/s read and written")
    figure.savefig(DOCS / "throughput.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    cases = read(Path(sys.argv[1]))
    page = DOCS / "performance.md"
    text = re.sub(
        r"\| Case \| µs .*\n(\|.*\n)*", lambda _: table(cases), page.read_text(encoding="utf-8")
    )
    page.write_text(text, encoding="utf-8")
    draw(cases)


if __name__ == "__main__":
    main()
