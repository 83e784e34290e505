"""Deliver a job's webhook. The HTTP client is slow to load, so import this off the event loop."""

import asyncio
import hmac
import time
from base64 import b64decode, b64encode

from httpx2 import URL

from pentabus.agents.attempt import Attempt
from pentabus.agents.tools.builtin.web import fetch
from pentabus.shared.errors import ToolError
from pentabus.shared.messages import Done, Failed
from pentabus.shared.plumbing.retry_after import retry_after
from pentabus.shared.settings import Settings
from pentabus.shared.values import dump, shorten

RETRIES = 19  # with the Coordinator's pauses, over three days
TIMEOUT_SECONDS = 20
_RETRYABLE_STATUSES = (408, 425, 429)
_DAY = 24 * 3600  # the longest pause that a receiver can ask for


def signed(secret: str, id: str, at: int, body: str) -> dict[str, str]:
    """Return the headers of Standard Webhooks."""
    key = b64decode(secret.removeprefix("whsec_"))
    signature = b64encode(hmac.digest(key, f"{id}.{at}.{body}".encode(), "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": str(at), "webhook-signature": f"v1,{signature}"}


async def deliver(attempt: Attempt, settings: Settings) -> Done | Failed:
    inputs = (await attempt.scope(("inputs",)))["inputs"]
    address, headers = inputs["url"], {"Idempotency-Key": attempt.assignment.job}
    hosts, body = settings.toolbox.hosts, dump(inputs["body"])
    headers["Content-Type"] = "application/json"
    if (host := fetch.named(URL(address.strip()), hosts)) and host.webhook_secret:
        id = attempt.assignment.job.replace(".", "_")  # the standard allows no full stop in it
        headers |= signed(host.webhook_secret, id, int(time.time()), body)
    await attempt.start(retry=RETRIES)
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            page = await fetch.fetch(
                address, hosts, method="POST", headers=headers, body=body, follow=False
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
        text = f"the receiver answered with HTTP status {page.status}"
        return Failed(text, retryable, retry_after=min(retry_after(page.headers) or 0, _DAY))
    return Done.of({"status": page.status})
