"""Unchanged code goes on in workers of other hash seeds."""

from tests.support.processes import PATIENCE, until


def test_a_set_a_race_and_an_object_outlast_kills(rig, redis_url):
    rig.connect(redis_url, toolbox={"modules": ["tests.survival.shop"]}, lease=1)
    rig.up("coordinator")
    job = rig.job({"id": "w", "action": "shop", "input": {"regions": list("zwyx")}})
    for number, name in enumerate("abab"):
        job.signal(name, number)
    for seed in (1, 2):
        worker = rig.start("worker", "--role", "executor", PYTHONHASHSEED=str(seed)).ready()
        until(lambda seed=seed: job.published().get("shipped") == seed)
        rig.kill(worker)
        job.signal("next")
    rig.start("worker", "--role", "executor", PYTHONHASHSEED="3")
    for _ in range(2):
        job.signal("next")
    assert (result := job.wait(PATIENCE)).output == ["w0", "x2", "y1", "z3"], result.error
