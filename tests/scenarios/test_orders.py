import json
import shutil

from tests.support.processes import ROOT, Processes, until


def test_three_orders_end_in_three_ways_though_the_fleet_is_killed(tmp_path, configure):
    shutil.copytree(ROOT / "scenarios/orders", tmp_path, dirs_exist_ok=True)
    redis = configure().redis
    settings = {"url": redis.url, "namespace": redis.namespace, "lease_seconds": 1}
    with (tmp_path / "pentabus.yaml").open("a") as file:
        file.write(f"redis: {json.dumps(settings)}\n")
    with Processes(tmp_path) as processes:

        def pentabus(*words):
            done = processes.run(*processes.pentabus, *words)
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        fleet = processes.fleet(["executor"])
        for id, seconds in [("paid", 3600), ("lost", 3600), ("late", 2)]:
            pentabus("submit", "job.yaml", "--id", id, "--input", f"pay_within={seconds}")
        until(lambda: "step3" in pentabus("status", "late"))
        for process in fleet.values():
            process.kill()
        processes.fleet(["executor"])
        for _ in range(2):
            pentabus("signal", "paid", "paid", '{"address": "Mill Lane"}', "--id", "payment-1")
        fields = ("signal", "lost", "name", "paid", "value", "{}")
        inbox = f"pentabus:{{{redis.namespace}}}:inbox"
        processes.run("redis-cli", "-u", redis.url, "XADD", inbox, "*", *fields)
        endings = [pentabus("wait", id) for id in ("paid", "lost", "late")]

    assert endings == ["shipped to Mill Lane", "refunded 48 euros", "not paid in time"]
    entries = [line.split()[0] for line in (tmp_path / "books.txt").read_text().splitlines()]
    assert sorted(entries) == ["refunded", *["released"] * 4, *["reserved"] * 6, "shipped"]
