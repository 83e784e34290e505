"""A workflow reads a set in the same order under any hash seed."""

import json
import os
import subprocess
import sys

from pentabus import Flow, workflow
from tests.agents.workflows import sets
from tests.support.processes import ROOT


def test_the_hash_seed_changes_no_order():
    def result(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "-m", sets.__name__]
        return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))

    assert (read := result("1")) == result("2")
    assert read[:14] == ["centre", "east", "north", "south", "west", *"abcdefa", "added", 5]
    assert "{'a', 'b', 'c', 'd', 'e', 'f'}" in read and read[-2:] == [True, list("abcdef")]


async def test_a_helper_is_as_it_was_outside_a_workflow(run):
    tags = {str(number) for number in range(50)}
    assert (await run(sets.main, tags=list(tags))).output[-1] == sorted(tags)
    assert list(sets.each(tags)) == list(tags) != sorted(tags)


async def test_a_workflow_that_is_a_method_has_its_class_put_in_order(run):
    class Shop:
        def listed(self, tags):
            return list(tags)

        async def main(self, flow: Flow, tags: set[str]) -> list:
            return self.listed(tags)

    assert (await run(workflow(Shop().main), tags=list("hgfedcba"))).output == list("abcdefgh")
