"""From a request to the prompts and options of its sequences."""

import json
from collections.abc import Iterator
from typing import Any

from quorem.llm import Constraint, Model, Penalties, Sampler
from quorem.llm._continuation import Options
from quorem.llm._server import tools
from quorem.llm._server.errors import ApiError
from quorem.llm._server.requests import ChatRequest, CompletionRequest, Message, Request


def _texts(request: CompletionRequest) -> list[Any]:
    """Each prompt, as a string or as token ids."""
    prompt = request.prompt
    return [prompt] if isinstance(prompt, str) or not prompt or type(prompt[0]) is int else prompt


def count_of(request: Request) -> int:
    """How many sequences answer a request."""
    return request.n * (len(_texts(request)) if isinstance(request, CompletionRequest) else 1)


def sequences_of(request: Request, model: Model) -> Iterator[tuple[list[int], Options]]:
    """In the order of the reply's choices."""
    shared: Options = {
        "max_tokens": request.max_tokens,
        "stop": request.stop,
        "constraint": _constraint(request),
        "penalties": Penalties(
            repetition=request.repetition_penalty,
            frequency=request.frequency_penalty,
            presence=request.presence_penalty,
            bias={int(token): bias for token, bias in request.logit_bias.items()},
        ),
    }
    if isinstance(request, ChatRequest):
        if request.top_logprobs is not None and not request.logprobs:
            raise ApiError(400, "top_logprobs needs logprobs to be true", "top_logprobs")
        shared["logprobs"] = request.top_logprobs or 0 if request.logprobs else None
        if request.max_completion_tokens is not None:
            shared["max_tokens"] = request.max_completion_tokens
        offered = [] if request.tool_choice == "none" else request.tools
        described = [tool.model_dump(exclude_none=True) for tool in offered]
        messages = list(map(_for_template, request.messages))
        prompts = [model.tokenizer.encode_chat(messages, tools=described)]
    else:
        assert isinstance(request, CompletionRequest)
        shared["logprobs"] = request.logprobs
        prompts = [model.tokenizer.encode(t) if isinstance(t, str) else t for t in _texts(request)]

    names = {"temperature", "top_k", "top_p", "min_p", "typical_p", "mirostat_tau", "mirostat_eta"}
    sampling = request.model_dump(include=names)
    if request.top_p == 0:  # OpenAI takes it, and keeps only the likeliest token.
        sampling |= {"top_p": 1, "top_k": 1}
    for prompt in prompts:
        for number in range(request.n):
            seed = None if request.seed is None else (request.seed + number) % 2**64
            sampler = Sampler(**sampling, seed=seed)
            after = () if isinstance(request, ChatRequest) else prompt
            yield prompt, {**shared, "sampler": sampler, "after": after}


def _for_template(message: Message) -> dict[str, Any]:
    """The message as transformers' templates take it."""
    given = message.model_dump(exclude_none=True)
    if message.content is None and not message.tool_calls:
        raise ApiError(400, "a message needs content, or tool_calls", "messages")
    if isinstance(message.content, list):
        given["content"] = "\n".join(part.text for part in message.content)
    if not message.tool_calls:
        given.pop("tool_calls", None)
    for call in given.get("tool_calls", []):
        try:
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        except (ValueError, RecursionError):
            raise ApiError(400, "the arguments of a tool call must be JSON", "messages") from None
    return given | ({"role": "system"} if message.role == "developer" else {})


def _constraint(request: Request) -> Constraint | None:
    form, found = request.response_format, []
    if (form.type == "json_schema") != (form.json_schema is not None):
        raise ApiError(400, "the type json_schema goes with a json_schema", "response_format")
    if form.type != "text":
        schema = form.json_schema.body if form.json_schema else {"type": "object"}
        found.append(Constraint.json_schema(schema))
    if request.regex is not None:
        found.append(Constraint.regex(request.regex))
    if request.grammar is not None:
        found.append(Constraint.grammar(request.grammar))
    if isinstance(request, ChatRequest) and request.tool_choice != "none":
        choice, functions = request.tool_choice, [tool.function for tool in request.tools]
        if not isinstance(choice, str):
            functions = [each for each in functions if each.name == choice.function.name]
        if choice != "auto":
            if not functions:
                raise ApiError(
                    400, "tool_choice asks for a tool that is not in tools", "tool_choice"
                )
            found.append(tools.constraint_to_call(functions))
        elif any(function.strict for function in functions):
            raise ApiError(400, "a strict tool needs a tool_choice that forces a call", "tools")
        elif functions and found:
            raise ApiError(400, "a reply with a fixed form cannot also call tools", "tools")
    if len(found) > 1:
        raise ApiError(400, "give only one of response_format, regex, grammar and a forced tool")
    return found[0] if found else None
