"""The systems that are compared. Each module has `run(task)`, and imports its own libraries."""

MODULES = {
    "pentabus": "whole_job",
    "smolagents": "code_agent",
    "pydantic-ai": "tool_agent",
    "plain": "pasted",
}
