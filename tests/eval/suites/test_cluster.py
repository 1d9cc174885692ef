"""Real Ray clusters on loopback, in a network of their own."""

import os
import tempfile
from contextlib import contextmanager

import psutil
import pytest

from tests.eval.suites.suites import evaluate, opened, policy, results_in, under_way, write_suite
from tests.support.commands import skytwin
from tests.support.isolation import isolated

pytestmark = pytest.mark.slow


@contextmanager
def own_home():
    """Ray keeps its token in the home folder, and its sockets' paths must be short."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ |= {"HOME": folder, "RAY_TMPDIR": folder, "RAY_USAGE_STATS_ENABLED": "0"}
        yield


@contextmanager
def two_nodes():
    """Each has one core, and keeps to 127.0.0.1."""
    with own_home():
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        from ray.cluster_utils import Cluster

        small = {"num_cpus": 1, "object_store_memory": 10**8}
        cluster = Cluster(True, head_node_args=small | {"include_dashboard": False})
        try:
            yield cluster, cluster.add_node(**small)
        finally:
            cluster.shutdown()


def our_workers(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    return [p for p in raylet.children(recursive=True) if "suites.worker" in " ".join(p.cmdline())]


def fly_on_two_nodes(suite, out, kills):
    with (
        two_nodes() as (cluster, second),
        under_way(suite, out, "--ray", cluster.address, after=10) as process,
    ):
        used = [len(our_workers(node)) for node in (cluster.head_node, second)]
        if kills:
            cluster.remove_node(second, allow_graceful=False)
        return process.communicate(timeout=400)[0], process.returncode, used


def fly_on_a_new_cluster(suite, out):
    with own_home():
        done = skytwin("eval", suite, "--out", out, "--ray", "local")
    return done.stdout + done.stderr, done.returncode


@pytest.fixture(scope="module")
def local(yard, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    text = policy("p", "Wanderer", "pause_s = 0.3") + '[vehicles]\nk = "kinematic"\nq = "quadrotor"'
    head = "seeds = 5\nlatency_s = 0.3"  # Two runs may measure latencies that differ by a tick.
    suite = write_suite(folder, yard, text, 'kind = ["landing", "orbit-h"]', head)
    assert evaluate(suite, folder / "run", "--workers", 3)[0] == 0
    return suite, results_in(folder / "run")


@pytest.mark.parametrize("kills", [False, True])
def test_two_nodes_give_the_local_results_even_if_one_is_killed(local, tmp_path, kills):
    output, status, used = isolated(fly_on_two_nodes, local[0], tmp_path / "run", kills)
    assert (status, "20 flown, 0 reused" in output) == (0, True), output
    assert all(used)
    assert results_in(tmp_path / "run") == local[1]


def test_ray_local_starts_a_cluster(local, tmp_path):
    output, status = isolated(fly_on_a_new_cluster, local[0], tmp_path / "run")
    assert status == 0, output
    assert results_in(tmp_path / "run") == local[1]


def test_a_policy_is_timed_once_on_a_cluster(yard, tmp_path):
    text = policy("p", "Wanderer", "pause_s = 0.3") + '[vehicles]\nq = "quadrotor"'
    suite = write_suite(tmp_path, yard, text, head="seeds = 2")
    output, status = isolated(fly_on_a_new_cluster, suite, tmp_path / "run")
    assert status == 0, output
    first_s, second_s = (result.pace.latency_s for result in opened(tmp_path / "run").results)
    assert first_s == second_s >= 0.3
