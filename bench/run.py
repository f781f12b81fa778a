"""Runs the sides in turn for several rounds, keeps each side's best, and prints the ratios."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import footprint
import report
import user_ops

FOOTPRINT_CASES = ("compile", "compile_elementwise", "start", "size")


def commands_for(side: str, cases: set[str], options: argparse.Namespace) -> list[list[str | Path]]:
    wanted = f"^({'|'.join(cases)})/"
    here = Path(__file__).parent
    program = [options.build / f"bin/bench_{side}", f"--benchmark_filter={wanted}", "--benchmark_format=json"]
    commands = [[*program, "--benchmark_min_time=0.1"]]
    if side == "numpy":
        commands = [[options.peers / "bin/python", "-B", here / "numpy_side.py", wanted]]
    if any(case.startswith("py_") for case in cases) and (options.peers / "bin/python").exists():
        commands.append([options.python, here / "python_side.py", side, wanted])
    return commands


def time_command(side: str, command: list[str | Path], threads: int, options: argparse.Namespace) -> dict[str, float]:
    """Nanoseconds an item, on each calling thread."""
    caps = dict.fromkeys(("KEYWAY_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    package = {"PYTHONPATH": str(options.build / "python")}
    done = subprocess.run(command, env=os.environ | caps | package, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"The {side} side failed:\n{done.stderr}")
    rows = json.loads(done.stdout)["benchmarks"] if done.stdout else []
    return {row["name"].split("/")[0]: 1e9 * row["threads"] / row["items_per_second"] for row in rows}


def run_round(sides: list[str], options: argparse.Namespace) -> report.Figures:
    compared = [row for row in report.COMPARISONS if re.search(options.filter, row.case)]
    scaling = [row for pair in report.SCALING if re.search(options.filter, pair[1].case) for row in pair]
    figures: report.Figures = {}
    for side in sides:
        for threads in (1, 2) if side in ("keyway", "pytorch") else (1,):
            cases = {row.case for row in compared + (scaling if side == "keyway" else []) if row.threads == threads}
            for command in commands_for(side, cases, options):
                for case, figure in time_command(side, command, threads, options).items():
                    figures[side, case, threads] = figure
            for case in cases.intersection(FOOTPRINT_CASES if side in ("keyway", "pytorch") else ()):
                figures[side, case, threads] = footprint.measure(side, case, options.build, options.peers)
    return figures


def bridge_table(script: str, options: argparse.Namespace) -> str:
    """The script times all its sides in one process, and prints its table. The filter selects it by its name."""
    if not re.search(options.filter, script):
        return ""
    command = [options.python, "-B", Path(__file__).with_name(f"{script}.py"), options.build / "lib"]
    environment = os.environ | {
        "PYTHONPATH": str(options.build / "python"),
        "KEYWAY_BUILD": str(options.build),
        "OMP_NUM_THREADS": "1",
    }
    return "\n" + subprocess.check_output(command, env=environment, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--python", type=Path, required=True, help="the interpreter that the package was built for")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--filter", default="", help="a regular expression for the cases, such as 'pow|boxed'")
    parser.add_argument("--chart", type=Path, help="write an SVG chart there")
    options = parser.parse_args()

    programs = {side: options.build / f"bin/bench_{side}" for side in ("keyway", *report.PEERS)}
    programs["numpy"] = options.peers / "bin/python"
    sides = [side for side, program in programs.items() if program.exists()]
    best: report.Figures = {}
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}: {', '.join(sides)}", file=sys.stderr)
        for key, figure in run_round(sides, options).items():
            best[key] = min(figure, best.get(key, figure))
    print(report.comparison_table(best), report.scaling_table(best), sep="\n", end="")
    if "pytorch" in sides:
        print("", user_ops.tables(options), sep="\n", end="")
        print(
            *(bridge_table(each, options) for each in ("exposed_torch", "exposed_jax", "model_nodes", "extensions")),
            sep="",
            end="",
        )
    if options.chart:
        options.chart.write_text(report.chart(best), encoding="utf-8")


if __name__ == "__main__":
    main()
