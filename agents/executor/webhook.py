"""Deliver a job's webhook. The HTTP client is slow to load, so import this off the event loop."""

import asyncio

from pentabus.agents.attempt import Attempt
from pentabus.agents.builtin.web import fetch
from pentabus.shared.errors import ToolError
from pentabus.shared.messages import Done, Failed
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten

RETRIES = 19  # with the Coordinator's backoff, about six minutes
TIMEOUT_SECONDS = 10
_RETRYABLE_STATUSES = (408, 425, 429)


async def deliver(attempt: Attempt, settings: Settings) -> Done | Failed:
    inputs = (await attempt.scope(("inputs",)))["inputs"]
    address, headers = inputs["url"], {"Idempotency-Key": attempt.assignment.job}
    hosts = settings.toolbox.hosts
    await attempt.start(retry=RETRIES)
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            page = await fetch.fetch(
                address, hosts, method="POST", headers=headers, body=inputs["body"], follow=False
            )
    except TimeoutError:
        return Failed(f"the receiver did not answer in {TIMEOUT_SECONDS:g} s", retryable=True)
    except ToolError as error:
        text = str(error).replace(shorten(address, 200), "the receiver")  # its path may be a secret
        return Failed(text, retryable=not isinstance(error, fetch.GuardedError))
    if 300 <= page.status < 400:  # following it could turn the POST into a GET with no body
        return Failed("the receiver redirects; give its final address as the webhook")
    if page.status >= 400:
        retryable = page.status >= 500 or page.status in _RETRYABLE_STATUSES
        return Failed(f"the receiver answered with HTTP status {page.status}", retryable)
    return Done.of({"status": page.status})
