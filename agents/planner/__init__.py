"""The Planner: a goal and the published tools go to a model, and a checked plan comes back."""

from pentabus.agents.attempt import Attempt
from pentabus.agents.models.client import Call, complete_as
from pentabus.agents.planner.draft import Draft
from pentabus.agents.planner.form import plan_schema
from pentabus.agents.planner.prompt import planning_messages
from pentabus.shared.catalog import narrow
from pentabus.shared.errors import ModelError
from pentabus.shared.messages import Failed, Outcome
from pentabus.shared.settings import Settings


class Planner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def handle(self, attempt: Attempt) -> Outcome:
        settings, assignment = self._settings, attempt.assignment
        agent = settings.agent(assignment.agent)
        settings.model(agent.model)  # with none, say so before anything else
        snapshot = await attempt.snapshot()
        catalog = narrow(await attempt.catalog(snapshot), agent.tools)
        if not catalog:
            return Failed("no tool is allowed, so nothing can be planned; check the tools lists")
        messages = planning_messages(settings, agent, catalog, snapshot, assignment.node.input)
        draft = Draft(attempt, catalog, snapshot, settings.limits)
        schema = plan_schema(catalog)
        call = Call(agent.model, messages, agent.temperature.planning, schema, listener=draft)
        try:
            return await complete_as(attempt, settings, call, "plan", draft.read)
        except ModelError as error:
            # Nodes that have started cannot be taken back; a replan builds on what they leave.
            return Failed(str(error), cause="rejected" if draft.added else "error")
