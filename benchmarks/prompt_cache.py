"""The share of a long job's prompt tokens that the configured model's server read from its cache.

Usage: python -m benchmarks.prompt_cache [TURNS]
"""

import sys

from pentabus import Agent, tool


def main(turns: int) -> None:
    @tool(read_only=True)
    def page(number: int) -> str:
        """Read a page."""
        return f"Go to page {number + 1}." if number < turns - 1 else "The word is plum."

    result = Agent([page]).run("Read page 1, and each page that it leads to. What is the word?")
    usage, calls = result.usage, sum(node.action == "page" for node in result.nodes.values())
    print(f"{result.status} after {calls} calls: {result.output or result.error}")
    share = usage.cached_tokens / max(usage.prompt_tokens, 1)
    print(f"{usage.cached_tokens:,} of {usage.prompt_tokens:,} prompt tokens cached: {share:.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
