"""WorkBench's project boards."""

from benchmarks.accuracy.outcomes.case import Row
from benchmarks.accuracy.outcomes.sets.workbench.office import (
    Office,
    containing,
    unlisted,
)
from pentabus import tool
from pentabus.agents.tools.toolbox.definition import Tool


def tools(office: Office) -> list[Tool]:
    choices = {
        "list_name": ["Backlog", "In Progress", "In Review", "Completed"],
        "board": ["Back end", "Front end", "Design"],
        "assigned_to_email": sorted({task["assigned_to_email"] for task in office.tables["task"]}),
    }

    @tool(read_only=True)
    def search_tasks(
        task_name: str | None = None,
        assigned_to_email: str | None = None,
        list_name: str | None = None,
        due_date: str | None = None,
        board: str | None = None,
    ) -> list[Row] | str:
        """Find the tasks whose fields contain the given texts."""
        texts = {
            "task_name": task_name,
            "assigned_to_email": assigned_to_email,
            "list_name": list_name,
            "due_date": due_date,
            "board": board,
        }
        if not any(texts.values()):
            return "Give at least one field to search by."
        return containing(office.tables["task"], **texts)

    @tool(read_only=True)
    def get_task_information_by_id(task_id: str, field: str) -> Row | str:
        """Get one field of a task."""
        return office.get("task", task_id, field)

    @tool
    def create_task(
        task_name: str, assigned_to_email: str, list_name: str, due_date: str, board: str
    ) -> str:
        """Create a task, due on YYYY-MM-DD. Lists: Backlog, In Progress, In Review, Completed.
        Boards: Back end, Front end, Design."""
        cells = {
            "task_name": task_name,
            "assigned_to_email": assigned_to_email,
            "list_name": list_name,
            "due_date": due_date,
            "board": board,
        }
        if not all(cells.values()):
            return "An argument is empty."
        return unlisted(cells, choices) or office.add("task", **cells)

    @tool
    def update_task(task_id: str, field: str, new_value: str) -> str:
        """Set a task's task_name, assigned_to_email, list_name, due_date or board."""
        return office.update("task", task_id, field, new_value, choices)

    @tool
    def delete_task(task_id: str) -> str:
        """Delete a task."""
        return office.delete("task", task_id)

    return [search_tasks, get_task_information_by_id, create_task, update_task, delete_task]
