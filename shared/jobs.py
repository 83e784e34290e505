"""Parse a job's document, and validate everything that can be known before the job runs."""

import re
from collections.abc import Mapping
from pathlib import Path

from pentabus.shared.catalog import Catalog, check_call, narrow, unknown_tool
from pentabus.shared.documents import read_document
from pentabus.shared.errors import InputError
from pentabus.shared.keys import tag_of
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Claim
from pentabus.shared.plan import JOB_ID, JobSpec, Node
from pentabus.shared.plans import references
from pentabus.shared.plans.graph import ALWAYS, CheckedNode, Reads, check_names, check_plan
from pentabus.shared.plumbing.codec import in_bulk
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, JsonText, dump


def read_job(path: Path, limits: Limits) -> JobSpec:
    document = read_document(path, limits)
    try:
        return parse_job(document, limits)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def take_job(
    job: JobSpec | Mapping[str, Json], limits: Limits, plan: list[Node] | None = None
) -> tuple[JobSpec, JsonText]:
    """Return a program's job with the document to send. `plan` is its own, if already parsed."""
    if isinstance(job, JobSpec):
        text = job.model_dump_json(exclude_defaults=True)
    else:
        try:
            text = dump(dict(job))
        except ValueError as error:
            raise InputError(f"the job is not JSON: {error}") from None
    if len(text) > limits.job_bytes:
        raise InputError(limits.exceeded("the job has too many bytes", "job_bytes"))
    if isinstance(job, JobSpec):
        return job, text
    return parse_job({**job, "plan": plan} if plan else dict(job), limits), text


@in_bulk()
def parse_job(document: Json, limits: Limits) -> JobSpec:
    """Build a job from its document. A bare list, or `{"nodes": [...]}`, is taken as its plan."""
    if document is None:
        document = {}
    elif isinstance(document, list):
        document = {"plan": document}
    elif isinstance(document, dict) and list(document) == ["nodes"]:
        document = {"plan": document["nodes"]}
    plan = document.get("plan") if isinstance(document, dict) else None
    if isinstance(plan, list) and len(plan) > limits.nodes:
        raise InputError(limits.exceeded(f"the plan has {len(plan):,} nodes", "nodes"))
    job = validate(JobSpec, document)
    if not job.plan and not (job.goal or "").strip():
        raise InputError("a job needs a goal, a plan, or both")
    if job.files and not job.goal:
        raise InputError("files are shown to a model with the goal, which is missing")
    if job.judge and not job.goal:
        raise InputError("judge needs a goal to judge the result against")
    return job


@in_bulk()
def check_job(
    job: JobSpec,
    limits: Limits,
    catalog: Catalog | None = None,
    checked: list[CheckedNode] | None = None,
) -> list[CheckedNode]:
    """Return the nodes of the job's plan, or raise an InputError that names the first fault."""
    if _depth(job.plan) > limits.expansion_depth:
        raise InputError(limits.exceeded("plans are nested too deeply", "expansion_depth"))
    if catalog is not None:
        catalog = narrow(catalog, job.tools)
    plan = checked or check_plan(job.plan, catalog)
    known = ALWAYS.union(node.id for node in job.plan)
    place = "output"
    try:
        check_names(Reads().value(job.output).names, known)
        place = "locks"
        job_claims(job, limits)
        for number, check in enumerate(job.checks):
            place = f"checks[{number}]"
            reads = Reads().value(check.input).condition(check.expect)
            if job.plan:  # a Planner's ids are not known yet
                check_names(reads.names, known | {"output"})
            if catalog is not None and check.action is not None:
                check_call(catalog, check.action, check.input)
        for one in plan:
            if "inputs" in one.uses and one.node.when is None:
                place = f'node "{one.node.id}"'
                for reference in references.find([one.node.input, one.node.for_each]):
                    if reference.name == "inputs":
                        if reference.keys and not job.inputs:
                            raise InputError(
                                f'{reference}: inputs has no key "{reference.keys[0]}"; '
                                "set it under `inputs` in the job, or with --input NAME=VALUE"
                            )
                        reference.follow({"inputs": job.inputs})
        if job.output_schema is not None:
            place = "output_schema"
            _check_schema(job.output_schema)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return plan


def check_agent(job: JobSpec, settings: Settings, published: Catalog) -> None:
    """Refuse a tool that exists but is not allowed to the agent: "did you mean" would mislead."""
    if settings.agent(job.agent).tools == ["*"]:
        return
    nodes = list(job.plan)
    for node in nodes:
        nodes += node.plan or []
    calls = [(f'node "{node.id}"', node.action) for node in nodes]
    calls += [(f"checks[{number}]", check.action) for number, check in enumerate(job.checks)]
    for place, tool in calls:
        if tool and tool in published and not settings.permits([job.agent], tool):
            raise InputError(
                f"{place}: {unknown_tool(tool, ())}; "
                f"add it to agents.{job.agent}.tools in the settings"
            )


def job_claims(job: JobSpec, limits: Limits) -> list[Claim]:
    """The locks of a whole job. Their names may refer to its inputs."""
    scope = {"inputs": job.inputs}
    claims = [
        Claim(str(references.resolve(lock.name, scope, limits)), lock.mode == "shared")
        for lock in job.locks
    ]
    if job.conversation:
        owner = f":{tag_of(job.user)}" if job.user else ""
        claims.append(Claim(f"conversation:{job.conversation}{owner}"))
    return claims


def _depth(plan: list[Node]) -> int:
    nested = (n for n in plan if n.plan or n.for_each is not None)
    return 1 + max((_depth(n.plan or []) for n in nested), default=0)


def _check_schema(schema: dict[str, Json]) -> None:
    import jsonschema

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InputError(f"not a JSON Schema: {error.message}") from None


def claimed_id(document: Json, text: bytes, beside: bytes = b"") -> str | None:
    """Return the id under which the sender of a job, even of a broken one, looks for its result."""
    if isinstance(document, dict):
        id = document.get("id")
    else:
        opening = re.match(rb'\s*\{\s*"id"\s*:\s*"([\w.@=+-]+)"', text)
        id = (opening[1] if opening else beside).decode(errors="replace")
    return str(id) if type(id) in (str, int) and JOB_ID.fullmatch(str(id)) else None
