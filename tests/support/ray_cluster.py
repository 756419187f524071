"""A real Ray cluster of two nodes on loopback, which contacts nothing else.

Run as a program, it prints its address, kills its second node when it reads a line, and stops when its input ends.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from portkit.fleet.cluster import PRIVATE_SETTINGS

# Neither has a GPU. Both claim an H100, and the second a B200 too. Each has its name in $TEST_NODE.
# Ray would ask a cloud metadata address about any TPU that it found.
HEAD = {"accelerator_type:H100": 1, "TPU": 0}
SECOND = {"portkit:hopper": 1, "portkit:blackwell": 1, "TPU": 0}


@dataclass(frozen=True)
class RayCluster:
    address: str
    # What a client needs in its environment.
    env: dict
    process: subprocess.Popen

    def kill_second_node(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "killed\n"


@contextlib.contextmanager
def start():
    from portkit.backends.cache import cache_root

    # Not under pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Even with statistics off, the head asks the cloud metadata addresses who it is, unless this file says.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        folders = {"HOME": home, "RAY_TMPDIR": home, "PORTKIT_CACHE_DIR": str(cache_root())}
        with subprocess.Popen(
            [sys.executable, "-P", __file__],
            env=os.environ | PRIVATE_SETTINGS | folders,
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            env = os.environ | {"RAY_AUTH_TOKEN_PATH": f"{home}/.ray/auth_token", "RAY_TMPDIR": home}
            yield RayCluster(address, env, process)


def _serve():
    from ray.cluster_utils import Cluster

    common = {"node_ip_address": "127.0.0.1", "include_log_monitor": False, "num_cpus": 1}
    noticing = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}
    cluster = Cluster()
    try:
        os.environ["TEST_NODE"] = "head"
        cluster.add_node(**common, resources=HEAD, include_dashboard=False, no_monitor=True, _system_config=noticing)
        os.environ["TEST_NODE"] = "second"
        second = cluster.add_node(**common, resources=SECOND)
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(second, allow_graceful=False)
            print("killed", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _serve()
