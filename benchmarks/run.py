"""Rerun the named benchmarks, or all of them, one at a time and with their peers."""

import argparse
import subprocess
import sys
from pathlib import Path

from sources import final_test


def commands(data, keep, peers_python):
    tables, text = data / "tables", data / "text"
    peer = "--peers-python", peers_python
    kept = "--keep", keep, *peer, "--peers"
    compared = [tables / f"{name}.parquet" for name in ("german", "australian", "lending_club")]
    comparison = "--target", "target", "--positive", "australian=0", "--time-budget", 400
    final = [path.stem for path in final_test(data)]
    scripts = {
        "tables": [tables, *kept, "autogluon:300"],
        "final_tables": [data / "more_tables", *kept, "autogluon:300", "--only", *final],
        "store": [data, keep / "store"],
        "portfolio": [keep / "store"],
        "tabarena": [data / "tabarena", "--store", keep / "store"],
        "scoring": [tables, *kept, "autogluon:300"],
        "reasons": [tables, *kept],
        "event_models": [data / "events", *kept, "autogluon:60"],
        "serving": [data, *kept],
        "screening": [text],
        "text_tables": [text, *kept, "autogluon:60"],
        "large_text": [text],
        "large_table": [*peer],
        "large_log": [keep / "log"],
        "search": [tables, *kept],
        **{name: [tables] for name in ("budgets", "cuts", "loan_stack", "cluster")},
        **{
            name: []
            for name in ("event_features", "out_of_core", "reading", "honesty", "interfaces")
        },
    }
    found = {
        name: [Path(__file__).with_name(f"{name.removeprefix('final_')}.py"), *given]
        for name, given in scripts.items()
    }
    return found | {"comparison": ["-m", "oddsmith", "compare", *compared, *comparison]}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("names", nargs="*", help="such as tables or screening")
    arguments.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    arguments.add_argument("--keep", type=Path, required=True, help="for models and peers' results")
    arguments.add_argument("--peers-python", required=True, help="a Python that has AutoGluon")
    options = arguments.parse_args()
    known = commands(options.data, options.keep, options.peers_python)
    if unknown := set(options.names) - set(known):
        arguments.error(f"there is no {min(unknown)}; choose from {', '.join(known)}")
    options.keep.mkdir(parents=True, exist_ok=True)
    for name in options.names or known:
        print(f"\n# {name}", flush=True)
        subprocess.run([sys.executable, *map(str, known[name])], check=True)


if __name__ == "__main__":
    main()
