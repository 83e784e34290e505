"""Real processes around one ledger, the servers under them, and the ways to hurt both."""

import json
import signal

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from pentabus.shared.configuration import load_settings
from pentabus.shared.keys import Keys
from tests.chaos.ledger import Ledger
from tests.support.processes import ROOT, Processes, free_port, require, until

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


class Rig(Processes):
    def __init__(self, folder):
        super().__init__(folder, PYTHONPATH=str(ROOT))
        self.ledger = Ledger(folder)

    def configure(self, url, *, lease=1, namespace="default", tools="tests.chaos.tools", **more):
        redis = {"url": url, "namespace": namespace, "lease_seconds": lease}
        redis |= more.pop("redis", {})
        document = {"redis": redis, "toolbox": {"modules": [tools]}, **more}
        (self.folder / "pentabus.yaml").write_text(json.dumps(document))
        self.settings, self.keys = load_settings(self.folder), Keys(namespace)

    def launch(self, *roles):
        """Start a Coordinator, or one worker of these roles, without waiting for it."""
        if roles == ("coordinator",):
            return self.start("coordinator")
        return self.start("worker", *(word for role in roles for word in ("--role", role)))

    def up(self, *roles):
        """Start a process for each role, side by side, and wait for them all."""
        return [process.ready() for process in [self.launch(role) for role in roles]]

    def again(self, process):
        """Start the command of a process that has ended, without waiting for it."""
        return self.spawn(*process.args)

    def kill(self, process):
        process.kill()
        process.wait()
        self.ledger.write("killed", pid=process.pid)

    def freeze(self, process):
        process.send_signal(signal.SIGSTOP)
        self.ledger.write("frozen", pid=process.pid)

    def thaw(self, process):
        self.ledger.write("thawed", pid=process.pid)
        process.send_signal(signal.SIGCONT)

    def server(self, *options, **keywords):
        """Start a Redis with a folder of its own. Its `admin` is a plain client."""
        port = free_port()
        folder = self.folder / f"redis-{port}"
        folder.mkdir()
        server = self.redis("--dir", folder, *options, port=port, **keywords)
        # Sentinel closes every client's connection to a server whose role it changes.
        again = Retry(NoBackoff(), 1)
        server.admin = Redis.from_url(server.url, protocol=2, decode_responses=True, retry=again)
        return server

    def replicated(self, primary=None):
        """Start a replica, and its primary if none is given. Return both once they are in step."""
        options = "--repl-diskless-sync-delay", 0, *DURABLE
        primary = primary or self.server(*options)
        replica = self.server("--replicaof", "127.0.0.1", primary.port, *options)
        until(lambda: replica.admin.info("replication")["master_link_status"] == "up")
        return primary, replica

    def sentinel(self):
        """Start a primary, a replica and a Sentinel, and return them once it could fail over."""
        primary, replica = self.replicated()
        port = free_port()
        config = self.folder / f"sentinel-{port}.conf"
        config.write_text(
            f"bind 127.0.0.1\nport {port}\nsentinel monitor bus 127.0.0.1 {primary.port} 1\n"
            "sentinel down-after-milliseconds bus 1500\nsentinel failover-timeout bus 3000\n"
        )
        sentinel = self.spawn(require("redis-server"), config, "--sentinel")
        sentinel.expect(r"\+slave")
        sentinel.port, sentinel.url = port, f"redis+sentinel://127.0.0.1:{port}/bus"
        sentinel.admin = Redis(host="127.0.0.1", port=port, protocol=2)
        until(lambda: sentinel.admin.sentinel_slaves("bus")[0]["master-link-status"] == "ok")
        return primary, replica, sentinel


def drop_connections(server):
    """Have the server close every client's connection, and return how many there were."""
    return server.admin.client_kill_filter(_type="normal", skipme=True)
