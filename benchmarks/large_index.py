"""Opening an index of 200,000 results, beside a checkout of cd7472a.

Both get the same rows in their own format, grown from a stored run: every row has its own name,
task and scores, and its own numbers in its sentences. No episode is there to be read. Times are of
the processor, after imports. Memory is the process's peak.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.forward_frames import environment_of

HERE = Path(__file__).parent.parent
STORED = HERE / "tests" / "stored"
SPEED_TARGET, MEMORY_TARGET = 10, 3
NEW_ROWS = 100
NAMES = {
    2: """
from skytwin.cli.main import app
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.app.panels import slow_panels
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import CatalogSnapshot as Snapshot
options = [LoadOptions()]
""",
    1: """
from skytwin.cli import app
from skytwin_replay.run import Lookup, Rules, Scenes, load_run
from skytwin_viewer.library import Shelf as Snapshot
from skytwin_viewer.panels import slow_panels
from skytwin_viewer.state import ViewState
options = [Scenes(), Lookup(), Rules()]
""",
}
"""Where each version keeps what MEASURE uses, by the format of its index."""
MEASURE = """
import contextlib, io, json, os, resource, sys, time
from pathlib import Path

what, folder, figures, began_s = sys.argv[1], Path(sys.argv[2]), {}, time.process_time()

def note(name):
    figures[name] = time.process_time() - began_s, resource.getrusage(0).ru_maxrss / 1024

if what == "score":
    with contextlib.redirect_stdout(io.StringIO()):
        assert not app(["score", str(folder)], standalone_mode=False)
    note("to score's summary")
else:
    run = load_run([folder], *options)
    note("to the results")
    assert slow_panels(ViewState(Snapshot((run,))), None)["episodes"]
    note("to the viewer's list")
    os.replace(folder.with_suffix(".grown"), folder / "results.parquet")
    began_s = time.process_time()
    assert len(run.reloaded().results) > len(run.results)
    note("again, once it has grown")
print(json.dumps(figures))
"""


def varied(value, chance):
    """A result, or a part of one, with other numbers."""
    if isinstance(value, dict):
        return {key: varied(each, chance) for key, each in value.items()}
    if isinstance(value, list):
        return [varied(each, chance) for each in value]
    if isinstance(value, str) and value.endswith("."):
        return re.sub(r"\d+", lambda _: str(chance.randrange(100)), value)
    return value * chance.uniform(0.5, 1) if isinstance(value, float) else value


def write_indexes(folder, version, count):
    """An index that lacks its last rows, and the whole one beside its folder."""
    tables = [pq.read_table(path) for path in sorted(STORED.glob("run-v1/**/results.parquet"))]
    models = [json.loads(text) for table in tables for text in table["result"].to_pylist() if text]
    stored = json.loads(tables[0].schema.metadata[b"skytwin"])
    header = stored | {"format": version, "planned": count, "scenes": []}
    chance, rows = random.Random(0), []
    for number, model in zip(range(count), cycle(models)):
        file = f"episodes/{number // 1000}/{number}-landing.mcap"
        names = {"path": file, "name": Path(file).stem, "key": f"{chance.getrandbits(64):016x}"}
        result = json.dumps(varied(model, chance) | names)
        own = {"number": number, "file": file, "seed": number, "status": "flown", "wall_s": 1.0}
        rows.append(own | {"size_bytes": 10_000 + number, "reason": None, "result": result})
    table = pa.Table.from_pylist(rows).replace_schema_metadata({"skytwin": json.dumps(header)})
    folder.mkdir()
    settings = {"row_group_size": 500, "compression": "zstd"}
    pq.write_table(table[:-NEW_ROWS], folder / "results.parquet", **settings)
    pq.write_table(table, folder.with_suffix(".grown"), **settings)


def measure(checkout, version, folder):
    figures, env = {}, os.environ | environment_of(checkout)
    for what in ("view", "score"):
        command = [sys.executable, "-c", NAMES[version] + MEASURE, what, folder]
        figures |= json.loads(subprocess.check_output(command, cwd=checkout, env=env))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of cd7472a")
    parser.add_argument("--rows", type=int, default=200_000)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKYTWIN_CACHE"] = f"{scratch}/cache"
        figures = []
        for version, checkout in ((2, HERE), (1, settings.checkout.resolve())):
            # A process's peak of memory starts at its parent's, so this one must stay small.
            with ProcessPoolExecutor(1) as pool:
                folder = Path(scratch, f"run-{version}")
                pool.submit(write_indexes, folder, version, settings.rows).result()
            figures.append(measure(checkout, version, folder))
    is_met = True
    for name, (here_s, here_mb) in figures[0].items():
        there_s, there_mb = figures[1][name]
        print(f"{name:26}{here_s:6.2f} s against {there_s:6.2f}: {there_s / here_s:5.1f} ×", end="")
        print(f"{here_mb:8.0f} MB against {there_mb:5.0f}: {there_mb / here_mb:4.1f} ×")
        is_met &= there_s >= SPEED_TARGET * here_s and there_mb >= MEMORY_TARGET * here_mb
    raise SystemExit(not is_met)


if __name__ == "__main__":
    main()
