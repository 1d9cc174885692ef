"""Opening an index of 200,000 results, beside a checkout of cd7472a.

The same rows are written as today, and as cd7472a wrote them. They are grown from a stored run:
every row has its own name, task and scores, and its own numbers in its sentences. No episode is
there to be read. Times are of the processor, after the imports in NAMES. Memory is the peak.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

from benchmarks.forward_frames import environment_of

HERE = Path(__file__).parent.parent
STORED = HERE / "tests" / "stored"
SPEED_TARGET, MEMORY_TARGET = 10, 3
NEW_ROWS, SCENES = 100, 20
NAMES = {
    2: """
from skytwin import score
from skytwin.cli.main import app
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.app.panels import slow_panels
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import CatalogSnapshot as Snapshot
options = [LoadOptions()]
""",
    1: """
from skytwin import score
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
import contextlib, io, json, resource, shutil, sys, time
from pathlib import Path

what, folder, figures, began_s = sys.argv[1], Path(sys.argv[2]), {}, time.process_time()

def note(name):
    figures[name] = time.process_time() - began_s, resource.getrusage(0).ru_maxrss / 1024

if what == "score":
    with contextlib.redirect_stdout(io.StringIO()):
        assert not app(["score", str(folder)], standalone_mode=False)
    note("to score's summary")
elif what == "python":
    results = score(folder)
    note("to skytwin.score's list")
    assert all(result.name for result in results)
    note("and through every result")
else:
    run = load_run([folder], *options)
    assert slow_panels(ViewState(Snapshot((run,))), None)["episodes"]
    note("to the viewer's list")
    Path(shutil.copy(folder.with_suffix(".grown"), folder)).replace(folder / "results.parquet")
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


def write_indexes(scratch, count):
    """In each format, an index that lacks its last rows, and the whole one."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from skytwin_core.utils.validation import validated
    from skytwin_replay.analysis.result import Result
    from skytwin_replay.readers.index import file as index

    tables = [pq.read_table(path) for path in sorted(STORED.glob("run-v1/**/results.parquet"))]
    models = [row for table in tables for row in table.to_pylist() if row["result"]]
    header = json.loads(tables[0].schema.metadata[b"skytwin"]) | {"planned": count, "scenes": []}
    chance, rows, earlier = random.Random(0), [], []
    for number, model in zip(range(count), cycle(models)):
        file = f"episodes/{number // 1000}/{number}-landing.mcap"
        names = {"path": file, "name": Path(file).stem, "key": f"{chance.getrandbits(64):016x}"}
        content = varied(json.loads(model["result"]), chance) | names
        result = validated(Result, content | {"scene": f"site {number % SCENES}"}, file)
        own = {"number": number, "file": file, "seed": number, "size_bytes": 10_000 + number}
        rows.append(index.IndexRow(**own, status="flown", wall_s=1.0, result=result))
        text = json.dumps(content | {"scene": result.scene})
        earlier.append(model | index.result_cells(result) | own | {"result": text})
    schema = tables[0].schema.with_metadata({"skytwin": json.dumps(header)})
    table = pa.Table.from_pylist(earlier, schema)
    todays = validated(index.IndexHeader, header | {"format": 2, "variant": ""}, "the header")
    for name, end in (("early", -NEW_ROWS), ("grown", None)):
        pq.write_table(table[:end], scratch / f"1.{name}", row_group_size=500, compression="zstd")
        index.write_index(scratch / f"2.{name}", todays, rows[:end])


def measure(checkout, version, folder):
    figures, env = {}, os.environ | environment_of(checkout)
    folder.mkdir(exist_ok=True)
    shutil.copy(folder.with_suffix(".early"), folder / "results.parquet")
    for what in ("view", "score", "python"):
        command = [sys.executable, "-c", NAMES[version] + MEASURE, what, folder]
        figures |= json.loads(subprocess.check_output(command, cwd=checkout, env=env))
    return figures


def report(figures, baseline):
    """Print each figure beside the baseline's, and return whether those with a target meet it."""
    is_met = True
    for name, (here_s, here_mb) in figures.items():
        there_s, there_mb = baseline[name]
        print(f"{name:26}{here_s:6.2f} s against {there_s:6.2f}: {there_s / here_s:5.1f} ×", end="")
        print(f"{here_mb:8.0f} MB against {there_mb:5.0f}: {there_mb / here_mb:4.1f} ×")
        if name.startswith("to "):
            is_met &= there_s >= SPEED_TARGET * here_s and there_mb >= MEMORY_TARGET * here_mb
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of cd7472a")
    parser.add_argument("--rows", type=int, default=200_000)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKYTWIN_CACHE"] = f"{scratch}/cache"
        # A process's peak of memory starts at its parent's, so this one must stay small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_indexes, Path(scratch), settings.rows).result()
        baseline = measure(settings.checkout.resolve(), 1, Path(scratch, "1"))
        print("An index as it is written today:")
        is_met = report(measure(HERE, 2, Path(scratch, "2")), baseline)
        print("An index that cd7472a wrote:")
        report(measure(HERE, 2, Path(scratch, "1")), baseline)
    raise SystemExit(not is_met)


if __name__ == "__main__":
    main()
