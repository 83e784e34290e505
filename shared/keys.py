"""Every Redis key, in one place. All of a namespace's keys share one hash tag."""

from hashlib import sha256


def tag_of(user: str) -> str:
    """What stands for a user in the name of a key or a lock. A user's name may be any text."""
    return sha256(user.encode()).hexdigest()[:32]


class Keys:
    def __init__(self, namespace: str) -> None:
        self.prefix = prefix = f"pentabus:{{{namespace}}}:"
        self.format = prefix + "format"  # string: the version of the stored data
        self.inbox = prefix + "inbox"  # stream: jobs and commands, from anybody
        self.reports = prefix + "reports"  # stream: batches of messages from workers
        self.leader = prefix + "leader"  # hash: the leading Coordinator, its epoch and its lease
        self.leases = prefix + "leases"  # sorted set: live tokens, by the end of their lease
        self.turns = prefix + "turn:"  # with a token, a string: the worker that goes ahead under it
        self.workers = prefix + "workers"  # hash: worker -> WorkerInfo
        self.worker_leases = prefix + "workers:leases"  # sorted set: workers, by lease end
        self.tools = prefix + "tools"  # hash: queue -> its ToolSpecs
        self.live = prefix + "live"  # set: the jobs that a new leader must load
        self.locks = prefix + "locks"  # hash: hold -> Hold
        self.fleet = prefix + "fleet"  # hash: fencing, rate limits, users' days and unlearnt words
        self.variables = prefix + "vars"  # hash: the fleet's variables
        self.schedules = prefix + "schedules"  # hash: name -> Schedule
        self.scheduled = prefix + "schedules:jobs"  # hash: name -> the job that it submits
        self.feed = prefix + "feed"  # stream: the latest events of all jobs, an entry per commit
        self.endings = prefix + "endings"  # stream: the ids of the jobs that ended last
        self.copied = prefix + "copied"  # string: written before each wait for replicas
        self.output_folders = prefix + "folders"  # set: what we have written to outputs.url
        self.rq = prefix + "rq"  # under this, RQ keeps its own keys

    def queue(self, name: str) -> str:
        """Stream: Assignments, read through the consumer group `workers`."""
        return f"{self.prefix}nodes:{name}"

    def login(self, name: str, user: str | None = None) -> str:
        """String: the OAuth tokens for an MCP server, or a login that is under way."""
        return f"{self.of_user(user)}login:{name}"

    def signals(self, worker: str) -> str:
        """Stream: replies and stops for one worker."""
        return f"{self.prefix}signals:{worker}"

    def receipt(self, entry: str) -> str:
        """Stream: the answer to an inbox entry that asked for one. It expires."""
        return f"{self.prefix}receipt:{entry}"

    def restoring(self, id: str) -> str:
        """String: exists while a client brings the job back from the archive. It expires."""
        return f"{self.prefix}restoring:{id}"

    def cache(self, digest: str, user: str | None = None) -> str:
        """String: a read-only tool's result. It expires."""
        return f"{self.of_user(user)}cache:{digest}"

    def request(self, user: str, digest: str) -> str:
        """Hash: the job that an HTTP request started, and whether it had its reply. It expires."""
        return f"{self.of_user(user)}request:{digest}"

    def lessons(self, digest: str) -> str:
        """String: what workers have learnt of a model's server from its refusals. It expires."""
        return f"{self.prefix}lessons:{digest}"

    def rq_queue(self, name: str) -> str:
        """List: the tokens of isolated calls that wait for an RQ worker."""
        return f"{self.rq}:queue:{name}"

    def rq_served(self, queue: str) -> str:
        """String: exists while an RQ worker serves the queue."""
        return f"{self.rq}:served:{queue}"

    def rq_job(self, token: str) -> str:
        """Hash: an isolated call as an RQ job, with its `owner` and whether it must `stop`."""
        return f"{self.rq}:job:{token}"

    def call(self, token: str) -> str:
        """Stream: an isolated call's messages to its Executor."""
        return f"{self.rq}:call:{token}"

    def job(self, id: str) -> str:
        """Hash: the job and its nodes; `records.py` lists the fields."""
        return f"{self.prefix}job:{id}"

    def job_variables(self, id: str) -> str:
        """Hash: the job's variables."""
        return f"{self.prefix}job:{id}:vars"

    def outputs(self, id: str) -> str:
        """Hash: the job's large outputs, by their digests."""
        return f"{self.prefix}job:{id}:outputs"

    def secrets(self, id: str) -> str:
        """String: the job's secrets, until it ends."""
        return f"{self.prefix}job:{id}:secrets"

    def events(self, id: str) -> str:
        """Stream: the job's events, each with a `type` and JSON `data`."""
        return f"{self.prefix}job:{id}:events"

    def result(self, id: str) -> str:
        """String: once the job has ended, its result without the nodes."""
        return f"{self.prefix}job:{id}:result"

    def exchanges(self, id: str) -> str:
        """List: the job's model requests with their replies, each an Exchange."""
        return f"{self.prefix}job:{id}:exchanges"

    def conversation(self, name: str, user: str | None = None) -> str:
        """List: the goals and outputs of a conversation's latest jobs. It expires."""
        return f"{self.of_user(user)}conversation:{name}"

    def of_user(self, user: str | None) -> str:
        """The start of the keys that belong to a user."""
        return f"{self.prefix}user:{tag_of(user)}:" if user else self.prefix

    def of_job(self, id: str) -> list[str]:
        parts = self.job, self.events, self.result, self.job_variables, self.exchanges, self.outputs
        return [key(id) for key in (*parts, self.secrets)]
