"""The routes, and the life of a request: its limits, its sequences, and its reply."""

import asyncio
import contextlib
import functools
import json
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from quorem.llm import ContextError, Model, Output
from quorem.llm._server import jobs
from quorem.llm._server.engine import Engine, Listener
from quorem.llm._server.errors import ApiError
from quorem.llm._server.guard import Guard
from quorem.llm._server.replies import ChatChoice, Choice, Json, TextChoice
from quorem.llm._server.requests import ChatRequest, CompletionRequest, Request

#: A body may have _BYTES_PER_TOKEN for each token of the context, within these limits.
_BYTES_PER_TOKEN, _LEAST_BYTES, _MOST_BYTES = 16, 2**20, 2**23
_UPLOAD_SECONDS = 30


class _Service:
    """Only the event loop's thread changes it."""

    def __init__(self, model: Model, name: str, parallel: int, queue: int) -> None:
        self.model, self.name = model, name
        self.engine = Engine(model, parallel)
        self.created = int(time.time())
        self._places = self._free_places = parallel + queue
        self._most_bytes = min(
            max(_BYTES_PER_TOKEN * model.config.context, _LEAST_BYTES), _MOST_BYTES
        )

    def check_name(self, name: str) -> None:
        if name != self.name:
            message = f"this server has only the model {self.name!r}"
            raise ApiError(404, message, "model", "model_not_found")

    async def body_of(self, http: HttpRequest) -> bytes:
        if (
            http.headers.get("content-type", "").partition(";")[0].strip().lower()
            != "application/json"
        ):
            raise ApiError(415, "the body's Content-Type must be application/json")
        too_large = ApiError(413, f"the body is over the limit of {self._most_bytes:,} bytes")
        if int(http.headers.get("content-length", 0)) > self._most_bytes:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for part in http.stream():
                    body += part
                    if len(body) > self._most_bytes:
                        raise too_large
        except TimeoutError:
            raise ApiError(408, f"the body took over {_UPLOAD_SECONDS} seconds") from None
        return bytes(body)

    @contextlib.asynccontextmanager
    async def running(self, request: Request) -> AsyncIterator["_Reply"]:
        """The request's sequences are in the batch for the length of the block."""
        if (count := jobs.count_of(request)) > self._places:
            raise ApiError(400, f"it asks for {count} choices, and the most is {self._places}", "n")
        if count > self._free_places:
            raise ApiError(429, "the queue is full; try again later", code="queue_full")
        self._free_places -= count
        reply = _Reply(self, request, count)
        try:
            await run_in_threadpool(reply.submit)
            yield reply
        finally:
            self._free_places += count
            for listener in reply.listeners:
                self.engine.remove(listener)


class _Reply:
    def __init__(self, service: _Service, request: Request, count: int) -> None:
        self._service, self._request = service, request
        self._outputs: asyncio.Queue[tuple[int, Output]] = asyncio.Queue()
        loop, tokenizer = asyncio.get_running_loop(), service.model.tokenizer

        def listen(index: int, output: Output) -> None:
            loop.call_soon_threadsafe(self._outputs.put_nowait, (index, output))

        self.listeners: list[Listener] = [functools.partial(listen, at) for at in range(count)]
        self._choices: Sequence[Choice]
        if isinstance(request, ChatRequest):
            self._choices = [ChatChoice(at, tokenizer, request) for at in range(count)]
        else:
            assert isinstance(request, CompletionRequest)
            wanted = request.logprobs is not None
            self._choices = [TextChoice(at, tokenizer, wanted) for at in range(count)]
        identity = f"{self._choices[0].prefix}-{secrets.token_hex(12)}"
        self._heading = {"id": identity, "created": int(time.time()), "model": service.name}
        self._prompt_tokens = 0

    def submit(self) -> None:
        """Tokenising and compiling a grammar may take a while, so this runs in a thread."""
        try:
            sequences = list(jobs.sequences_of(self._request, self._service.model))
            for listener, (prompt, options) in zip(self.listeners, sequences, strict=True):
                self._service.engine.add(listener, prompt, options)
        except ContextError as error:
            raise ApiError(400, str(error), code="context_length_exceeded") from None
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise ApiError(400, str(error)) from None
        self._prompt_tokens = sum(len(prompt) for prompt, _ in sequences[:: self._request.n])

    async def send(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._request.stream:
            headers = {"Cache-Control": "no-cache"}
            events = StreamingResponse(self._events(), 200, headers, "text/event-stream")
            await events.stream_response(send)
            return
        async for _ in self._pieces():
            pass
        choices = [choice.whole() for choice in self._choices]
        body = {"object": self._choices[0].kind, "choices": choices, "usage": self._usage()}
        await JSONResponse(self._heading | body)(scope, receive, send)

    async def _pieces(self) -> AsyncIterator[Json]:
        unfinished = len(self._choices)
        while unfinished:
            index, output = await self._outputs.get()
            if error := output.error:
                raise ApiError(500, f"generation failed: {str(error) or type(error).__name__}")
            unfinished -= output.finish_reason is not None
            if piece := self._choices[index].add(output):
                yield piece

    async def _events(self) -> AsyncIterator[str]:
        def event(body: Json) -> str:
            return f"data: {json.dumps(body)}\n\n"

        heading = self._heading | {"object": self._choices[0].piece_kind}
        try:
            async for piece in self._pieces():
                yield event(heading | {"choices": [piece]})
        except ApiError as error:
            yield event(error.body)
            return
        if self._request.stream_options.include_usage:
            yield event(heading | {"choices": [], "usage": self._usage()})
        yield "data: [DONE]\n\n"

    def _usage(self) -> Json:
        prompt, new = self._prompt_tokens, sum(len(choice.outputs) for choice in self._choices)
        return {"prompt_tokens": prompt, "completion_tokens": new, "total_tokens": prompt + new}


@dataclass
class _Completions:
    """An ASGI endpoint, so that it sees a client leave even while nothing is being sent."""

    service: _Service
    kind: type[Request]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await self.service.body_of(HttpRequest(scope, receive))
        except ClientDisconnect:
            return
        request = await run_in_threadpool(self.kind.parse, body)
        self.service.check_name(request.model)
        async with self.service.running(request) as reply:
            # Once the body has been read, the only message left is that the client has gone.
            gone = asyncio.ensure_future(receive())
            sent = asyncio.ensure_future(reply.send(scope, receive, send))
            try:
                await asyncio.wait([gone, sent], return_when=asyncio.FIRST_COMPLETED)
                if sent.done():
                    sent.result()
            finally:
                gone.cancel()
                sent.cancel()


def create(
    model: Model, name: str, *, parallel: int, queue: int, api_key: str | None, is_local: bool
) -> Starlette:
    """`parallel` sequences run at once, and `queue` more may wait."""
    service = _Service(model, name, parallel, queue)
    card = {"id": name, "object": "model", "created": service.created, "owned_by": "quorem"}

    async def models(_: HttpRequest) -> Response:
        return JSONResponse({"object": "list", "data": [card]})

    async def one_model(http: HttpRequest) -> Response:
        service.check_name(http.path_params["name"])
        return JSONResponse(card)

    async def refuse(http: HttpRequest, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = ApiError(error.status_code, f"{http.method} {http.url.path}: {error.detail}")
        if not isinstance(error, ApiError):
            error = ApiError(500, "the server failed; its standard error says why")
        return error.response()

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        service.engine.start()
        try:
            yield
        finally:
            service.engine.close()

    return Starlette(
        routes=[
            Route("/v1/models", models),
            Route("/v1/models/{name:path}", one_model),
            Route("/v1/chat/completions", _Completions(service, ChatRequest), methods=["POST"]),
            Route("/v1/completions", _Completions(service, CompletionRequest), methods=["POST"]),
        ],
        middleware=[Middleware(Guard, api_key=api_key, is_local=is_local)],
        exception_handlers=dict.fromkeys((ApiError, HTTPException, Exception), refuse),
        lifespan=lifespan,
    )
