"""The settings, and their defaults. `configuration.py` loads them. It imports no Redis."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, Self, TypeAlias

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from pentabus.shared.catalog import allows
from pentabus.shared.errors import InputError, SettingsError, suggest
from pentabus.shared.limits import Limits
from pentabus.shared.plan import Budget, Several
from pentabus.shared.plumbing.validation import Strict
from pentabus.shared.settings.agents import STRATEGIES, AgentSettings, ContextSettings, Function
from pentabus.shared.settings.memory import ArchiveSettings, MemorySettings
from pentabus.shared.settings.outputs import OutputSettings
from pentabus.shared.settings.schedules import ScheduleName, ScheduleSettings
from pentabus.shared.settings.serve import ServeSettings
from pentabus.shared.settings.telemetry import TelemetrySettings
from pentabus.shared.values import Json

Api: TypeAlias = Literal["chat", "responses", "messages"]
Structure: TypeAlias = Literal["json_schema", "json_object", "plain"]
_SECRET = r"whsec_(?:[A-Za-z0-9+/]{4}){8,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
NO_MODEL = (
    "no model is configured. For a local Ollama, type:\n"
    "  export OPENAI_BASE_URL=http://localhost:11434/v1 PENTABUS_MODEL=qwen2.5:7b\n"
    "For a hosted model, set PENTABUS_MODEL, and OPENAI_API_KEY or ANTHROPIC_API_KEY."
)


class RedisSettings(Strict):
    url: str | None = None  # none: the embedded server; "memory": one that writes nothing
    namespace: str = Field(
        default="default", pattern=r"^[\w.-]+$", max_length=64, coerce_numbers_to_str=True
    )
    lease_seconds: float = Field(default=10, ge=0.2)
    retention_seconds: NonNegativeFloat = 3600
    replicas: NonNegativeInt = 0  # that must have a job, a start or a result before it counts

    _left_url: str | None = PrivateAttr(None)

    def use_memory(self) -> None:
        """Keep jobs away from the fleet's Redis, but go on reading its MCP logins."""
        self._left_url, self.url = self.shared_url, "memory"

    @property
    def shared_url(self) -> str | None:
        return self._left_url or self.url


class Price(Strict):
    """US dollars per million tokens."""

    input: NonNegativeFloat = 0
    output: NonNegativeFloat = 0
    cached_input: NonNegativeFloat | None = None  # by default the same as input
    cache_write: NonNegativeFloat | None = None  # likewise


class ModelSettings(Strict):
    name: str
    base_url: str | None = None
    api_key: str | None = Field(default=None, repr=False, coerce_numbers_to_str=True)
    context_tokens: PositiveInt = 128_000  # unless its server, provider or name says otherwise
    rpm: PositiveInt | None = None
    tpm: PositiveInt | None = None
    price: Price | None = None
    max_output_tokens: PositiveInt | None = None  # by default a quarter of the context, up to 8,192
    timeout_seconds: PositiveFloat = 1800  # for a whole reply
    first_token_seconds: PositiveFloat = 600
    stall_seconds: PositiveFloat = 60  # between tokens; keep-alives do not count
    retries: NonNegativeInt = 4
    fallback: str | None = None  # another key of `models`, for when this one is down
    server: (
        Literal["openai", "anthropic", "deepseek", "qwen", "ollama", "llama.cpp", "other"] | None
    ) = None
    api: Api | None = None  # by default, by the server
    structured_output: Structure | None = None
    native_tools: bool | None = None  # by default, by what the server can do
    vision: bool = True  # it is sent images and PDFs, until the server refuses them
    distils: bool = True  # false: its jobs leave no long-term memories, whatever memory.learn says
    options: dict[str, Json] = Field(default_factory=dict)  # more fields for every request

    _learnt: dict[str, Json] = PrivateAttr(default_factory=dict)
    _lookup: object = PrivateAttr(None)

    @property
    def learnt(self) -> dict[str, Json]:
        """What this process has found out about the server, by asking and from its refusals."""
        return self._learnt

    @property
    def lookup(self) -> object:
        """How far the search for its context size has come. `agents/models/limits.py` owns it."""
        return self._lookup

    def keep_lookup(self, lookup: object) -> None:
        self._lookup = lookup

    def adopt_context(self, size: int | None) -> None:
        """Take the size that was looked up, if any, unless the user has set one."""
        if size and "context_tokens" not in self.model_fields_set:
            self.context_tokens = size
            self.model_fields_set.discard("context_tokens")

    @property
    def output_tokens(self) -> int:
        return self.max_output_tokens or max(1, min(self.context_tokens // 4, 8192))

    def output_within(self, window: int) -> int:
        """The reply's share of a window that may have turned out smaller than `context_tokens`."""
        whole = self.output_tokens
        return whole if window >= self.context_tokens else min(whole, window // 4)


class Host(Strict):
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    public: Several[str] = Field(default_factory=list)  # those of the headers that are no secret
    webhook_secret: str | None = Field(default=None, repr=False)  # to sign its webhooks with

    @field_validator("webhook_secret")
    @classmethod
    def _is_base64(cls, secret: str | None) -> str | None:
        if secret is not None and not re.fullmatch(_SECRET, secret):
            raise ValueError("must be whsec_ and then at least 24 bytes in base64")
        return secret


class SearchSettings(Strict):
    provider: Literal["searxng", "brave"] = "searxng"
    url: str | None = Field(default=None, pattern=r"^https?://[^\s@?#]+$")
    api_key: str = Field(default="", repr=False)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed = "api_key" if self.provider == "brave" else "url"
        if not getattr(self, needed):
            raise ValueError(f"{self.provider} needs its {needed}")
        return self


class BashSettings(Strict):
    network: bool = False
    require_sandbox: bool = False
    allow_unsandboxed: bool = False  # where there is no sandbox, ask for no approval
    read: Several[Path] = Field(default_factory=list)  # more that the sandbox shows, read-only


class ToolboxSettings(Strict):
    modules: Several[str] = Field(default_factory=list)
    allow: Several[str] = Field(default_factory=lambda: ["*"])
    timeout_seconds: PositiveFloat = 60
    workspace: Path = Path()
    hosts: dict[str, Host] = Field(default_factory=dict)
    search: SearchSettings | None = None
    bash: BashSettings = Field(default_factory=BashSettings)
    approvals: dict[str, bool | str] = Field(default_factory=dict)
    approval_seconds: PositiveFloat | None = None  # then an unanswered approval counts as rejected


class RoleSettings(Strict):
    handler: str | None = None  # the import path of a replacement
    concurrency: PositiveInt = 1000


class WorkerSettings(Strict):
    planner: RoleSettings = Field(default_factory=RoleSettings)
    executor: RoleSettings = Field(default_factory=RoleSettings)
    evaluator: RoleSettings = Field(default_factory=RoleSettings)
    memory: RoleSettings = Field(default_factory=RoleSettings)
    threads: PositiveInt = 32
    stuck_threads: PositiveInt = 128  # calls that hang past their timeout, before it is replaced
    processes: PositiveInt = 4  # isolated calls at once
    drain_seconds: NonNegativeFloat = 60


class DailyBudget(Strict):
    tokens: NonNegativeInt | None = None
    usd: NonNegativeFloat | None = None

    def limit(self, budget: Budget | None) -> Budget | None:
        """Return the most that one job can spend, which is no more than its user's day allows."""
        own = budget.model_dump(exclude_none=True) if budget else {}
        day = self.model_dump(exclude_none=True)
        return Budget(**own | {k: min(v, own.get(k, v)) for k, v in day.items()}) if day else budget


class BudgetSettings(Strict):
    default: Budget = Field(default_factory=Budget)
    max: Budget = Field(default_factory=Budget)
    per_user: DailyBudget = Field(default_factory=DailyBudget)  # in one day, by UTC


class Settings(Strict):
    redis: RedisSettings = Field(default_factory=RedisSettings)
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    toolbox: ToolboxSettings = Field(default_factory=ToolboxSettings)
    tools: Several[dict[str, Json]] = Field(
        default_factory=list, repr=False
    )  # see agents/tools/sources
    agents: dict[str, AgentSettings] = Field(default_factory=dict)
    workers: WorkerSettings = Field(default_factory=WorkerSettings)
    resources: dict[str, PositiveInt] = Field(default_factory=dict)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    context: ContextSettings = Field(default_factory=ContextSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    archive: ArchiveSettings = Field(default_factory=ArchiveSettings)
    outputs: OutputSettings = Field(default_factory=OutputSettings)
    schedules: dict[ScheduleName, ScheduleSettings] = Field(default_factory=dict)
    serve: ServeSettings = Field(default_factory=ServeSettings)
    telemetry: TelemetrySettings = Field(default_factory=TelemetrySettings)
    limits: Limits = Field(default_factory=Limits)

    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _file: Path | None = PrivateAttr(None)

    @property
    def folder(self) -> Path:
        """Where relative paths and imports start: beside the settings file."""
        return self._folder

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def state_folder(self) -> Path:
        return self.folder / ".pentabus"

    @property
    def workspace(self) -> Path:
        return (self.folder / self.toolbox.workspace.expanduser()).resolve()

    def imports(self) -> list[str]:
        named = [*self.toolbox.modules, *(role.handler for role in self._roles())]
        named += [a.strategy for a in self.agents.values() if a.strategy not in STRATEGIES]
        hooks = (path for a in self.agents.values() for path in (*a.guards, *a.filters))
        named += [path for path in hooks if not isinstance(path, Function)]
        named.append(self.memory.store)
        return [str(name) for name in named + [e.get("handler") for e in self.tools] if name]

    def code(self) -> list[str]:
        """List the modules, handlers and commands that these settings would run."""
        shell = ["bash"] if "bash" in self.toolbox.allow else []
        return [*self.imports(), *filter(None, map(_command_of, self.tools)), *shell]

    def drop_code(self) -> None:
        self.toolbox.modules = []
        self.toolbox.allow = [name for name in self.toolbox.allow if name != "bash"]
        self.tools = [e for e in self.tools if not (e.get("handler") or _command_of(e))]
        for role in self._roles():
            role.handler = None
        for agent in self.agents.values():
            agent.strategy = agent.strategy if agent.strategy in STRATEGIES else "react"
            agent.guards, agent.filters = [], []
        self.memory.store = None

    def _roles(self) -> list[RoleSettings]:
        return [value for _, value in self.workers if isinstance(value, RoleSettings)]

    def agent(self, name: str) -> AgentSettings:
        if name in self.agents:
            return self.agents[name]
        if name == "default":
            return _default_agent()
        raise InputError(f'there is no agent "{name}"{suggest(name, {"default", *self.agents})}')

    def permits(self, agents: Sequence[str], tool: str) -> bool:
        """Say whether the last of `agents`, working for those before it, may use a tool."""
        *above, own = map(self.agent, agents)
        if tool in own.hidden or not allows(own.tools, tool):
            return False
        return all(tool in a.hidden or allows(self._delegable_tools(a), tool) for a in above)

    def _delegable_tools(self, agent: AgentSettings) -> list[str]:
        """An agent's tools. If it lists only agents, add the tools that those list by name."""
        names, lists = list(agent.tools), [agent.tools]
        for listed in lists:
            if all(name in self.agents for name in listed):
                members = [self.agents[name].tools for name in listed]
                lists += [tools for tools in members if tools not in lists]
                names += [name for tools in members for name in tools if name != "*"]
        return names

    def model(self, name: str) -> ModelSettings:
        if name in self.models:
            return self.models[name]
        if not self.models:
            raise SettingsError(NO_MODEL)
        raise SettingsError(
            f'there is no model "{name}" in the settings{suggest(name, self.models)}'
        )


@cache
def _default_agent() -> AgentSettings:
    """Each turn asks for it many times. It is shared, so it must not be changed."""
    return AgentSettings()


def make_ignored(folder: Path) -> Path:
    """Make a folder that git leaves out."""
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), (folder / ".gitignore").open("x") as file:
        file.write("*\n")
    return folder


def _command_of(entry: dict[str, Json]) -> str:
    named = entry.get("mcp") or ""
    text = " ".join(map(str, named)) if isinstance(named, list) else str(named)
    return "" if text.startswith(("http://", "https://")) else text
