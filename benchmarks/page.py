"""Runs a benchmark, and puts its command, hardware and output in docs/performance.md."""

import argparse
import os
import re
import shlex
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"

# The chart's bars, and the GPU rows that they come from.
HEADLINES = {
    "md5, GPT-2's tensors": "md5 gpt2's shapes, f32",
    "fingerprint, GPT-2's tensors": "fingerprint gpt2's shapes, f32",
    "bernoulli, 2^27 bf16": "bernoulli bf16 p 2^27",
    "dropout, 2^27 bf16": "dropout bf16 2^27",
    "embedding, 128256x4096": "embedding 128256x4096 bf16, 2^14 ids, uniform",
    "embedding gradient, 10Mx16": "backward 10Mx16 f32, 2^20 ids, Zipf",
    "embedding_bag, 4Mx128": "bag sum of 32 4Mx128 f16, 2^20 ids, uniform",
    "argmax, 32x151936": "argmax 32x151936 bf16",
    "top-50, 64x151936": "top-50 64x151936 f32",
    "sample with top-p, 64x151936": "sample top-p 64x151936 f32",
    "S(1) to B, the local copy": "local copy 4 shards of 4096x3141 bf16",
}


def section(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)


def processor() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return f"{len(os.sched_getaffinity(0))} virtual cores of {model}"


def as_markdown(output: str) -> str:
    if "|" not in output:
        return f"```\n{output.strip()}\n```"
    return re.sub(r"(?<=\|) {2,}| {2,}(?=\|)", " ", output.strip())


def draw_chart(table: str) -> None:
    from matplotlib import pyplot

    rows = {
        cells[1]: cells
        for line in table.splitlines()
        if len(cells := re.split(r" ?\| ?", line)) > 5
    }
    speed_ups = {label: float(rows[name][5].rstrip("x")) for label, name in HEADLINES.items()}
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "samebits"})
    figure, axes = pyplot.subplots(figsize=(7.5, 3.8), layout="constrained")
    bars = axes.barh(list(speed_ups), list(speed_ups.values()), color="#2a6fb0")
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="#444444", linewidth=1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    gpu = re.findall(r"^(.*): read ", table, re.MULTILINE)[0]
    axes.set_xlabel(f"Speed over the fastest peer, on an {gpu}")
    figure.savefig(PAGE.with_name("speed.svg"), metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", help="the name in a comment of the page, or chart")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.section == "chart":
        return draw_chart(section("gpu").findall(PAGE.read_text())[0])
    if not section(options.section).search(PAGE.read_text()):
        parser.error(f"the page has no section {options.section}")
    output = subprocess.run(options.command, stdout=subprocess.PIPE, text=True, check=True).stdout
    text = f"`{shlex.join(options.command)}`, on {processor()}:\n\n{as_markdown(output)}\n"
    PAGE.write_text(section(options.section).sub(lambda _: text, PAGE.read_text(), count=1))
    return None


if __name__ == "__main__":
    main()
