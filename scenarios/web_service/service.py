"""A refund desk for several shops: an Agent inside FastAPI."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from hashlib import sha256
from json import dumps
from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field

from pentabus import Agent, AsyncJob, Context, InputError, ToolError, UnknownJobError, tool

ORDERS = {"tea-shop-token": {7: 120.0, 8: 15.0}, "book-shop-token": {7: 30.0}}  # euros, by token
Token = Annotated[str, Header(alias="X-Shop-Token")]


class Outcome(BaseModel):
    order: int
    refunded_eur: float


class Question(BaseModel):
    text: str


class Approval(BaseModel):
    node: str
    by: str
    changes: dict[str, Any] = {}


@tool(read_only=True)
def order_total(order: int, ctx: Context) -> float:
    """Return what an order cost, in euros."""
    if (eur := ORDERS[ctx.secrets["token"]].get(order)) is None:
        raise ToolError(f"there is no order {order}")
    return eur


@tool(approval="eur > 50")
def refund(order: int, eur: Annotated[float, Field(gt=0)], ctx: Context) -> str:
    """Pay money back for an order."""
    if eur > order_total(order, ctx):
        raise ToolError("that is more than the order cost")
    return f"refunded {eur:g} euros for order {order}"


agent = Agent(
    [order_total, refund, "compute"],
    instructions="You work at a shop's refund desk.",
    output_type=Outcome,
    service="refund-desk",
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with agent:
        yield


app = FastAPI(lifespan=lifespan)


def shop(token: str) -> str:
    if token not in ORDERS:
        raise HTTPException(401, "unknown token")
    return sha256(token.encode()).hexdigest()[:16]


async def own_job(id: str, token: str) -> AsyncJob:
    job = agent.client.job(id)
    if (await job.snapshot()).spec.user != shop(token):
        raise UnknownJobError(f'there is no job "{id}"')
    return job


@app.post("/jobs", status_code=202)
async def start(question: Question, token: Token) -> dict[str, str]:
    job = await agent.start(question.text, secrets={"token": token}, user=shop(token))
    await anext(job.events())  # it has been accepted, so its id can be used at once
    return {"id": job.id}


@app.get("/jobs/{id}/events")
async def events(id: str, token: Token, request: Request) -> StreamingResponse:
    stream = (await own_job(id, token)).events(after=request.headers.get("last-event-id"))
    frames = (f"id: {event.id}\ndata: {dumps(asdict(event))}\n\n" async for event in stream)
    return StreamingResponse(frames, media_type="text/event-stream")


@app.post("/jobs/{id}/approve", status_code=204)
async def approve(id: str, approval: Approval, token: Token) -> None:
    await (await own_job(id, token)).approve(approval.node, approval.by, input=approval.changes)


@app.get("/jobs/{id}")
async def outcome(id: str, token: Token) -> Outcome:
    result = await agent.wait((await own_job(id, token)).id)
    if result.status != "done":
        raise HTTPException(422, result.error)
    return result.output


@app.exception_handler(InputError)
async def explain(request: Request, error: InputError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, UnknownJobError) else 400)
