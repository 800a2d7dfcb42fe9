"""The bodies of OpenAI's requests. What is not listed here is not supported, and is refused."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from quorem.llm._server.errors import ApiError

_Json = dict[str, Any]
_Stop = Annotated[str, Field(min_length=1, max_length=256)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Count = Annotated[int, Field(ge=0)]
_TopCount = Annotated[int, Field(ge=0, le=20)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None}
        return given


class _TextPart(_Strict):
    type: Literal["text"]
    text: str


#: What the `openai` client adds to a reply, and sends back with it. It repeats the other fields.
_Echoed = Annotated[Any, Field(exclude=True)]


class _Call(_Strict):
    name: str
    arguments: str
    parsed_arguments: _Echoed = None


class _ToolCall(_Strict):
    id: str
    type: Literal["function"]
    function: _Call
    index: _Echoed = None


class Message(_Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[_TextPart] | str | None = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None
    parsed: _Echoed = None
    annotations: Annotated[list[Any], Field(max_length=0, exclude=True)] = []


class _Name(_Strict):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")


class Function(_Name):
    description: str | None = None
    parameters: _Json | None = None
    strict: bool | None = None


class _Tool(_Strict):
    type: Literal["function"]
    function: Function


class _ChosenTool(_Strict):
    type: Literal["function"]
    function: _Name


class _Schema(_Strict):
    name: str | None = None
    description: str | None = None
    body: _Json = Field(alias="schema")
    #: A schema is always kept to.
    strict: bool | None = None


class _ResponseFormat(_Strict):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _Schema | None = None


class _StreamOptions(_Strict):
    include_usage: bool = False


class Request(_Strict):
    model: str
    max_tokens: _Count | None = None
    n: int = Field(1, ge=1)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    stop: Annotated[list[_Stop], Field(max_length=16)] | _Stop = []
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    seed: int | None = None
    frequency_penalty: _Penalty = 0
    presence_penalty: _Penalty = 0
    logit_bias: dict[
        Annotated[str, Field(pattern=r"^[0-9]{1,10}$")], Annotated[float, Field(ge=-100, le=100)]
    ] = Field({}, max_length=1024)
    response_format: _ResponseFormat = _ResponseFormat()
    #: It names the caller's own user, and has no effect on a reply.
    user: str | None = None

    # These are not OpenAI's.
    top_k: int | None = None
    min_p: float = 0
    typical_p: float = 1
    mirostat_tau: float | None = None
    mirostat_eta: float = 0.1
    repetition_penalty: float | None = None
    regex: str | None = None
    grammar: str | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            faults = error.errors(include_input=False)
        fault, message = faults[0], faults[0]["msg"]
        if fault["type"] == "list_type" and "[" in str(fault["loc"][-1]):
            message += " or a string"  # Every union here is of those.
        # A union puts the names of its types among the keys.
        path = ".".join(str(key) for key in fault["loc"] if "[" not in str(key))
        is_extra = fault["type"] == "extra_forbidden" or path in ("echo", "best_of", "store")
        reason = "this server does not support it" if is_extra else message
        code = "unsupported_parameter" if is_extra else None
        raise ApiError(400, f"{path or 'the body'}: {reason}", path[:200] or None, code)


class ChatRequest(Request):
    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: _Count | None = None
    logprobs: bool = False
    top_logprobs: _TopCount | None = None
    tools: list[_Tool] = Field([], max_length=128)
    tool_choice: Literal["none", "auto", "required"] | _ChosenTool = "auto"
    parallel_tool_calls: bool = True
    store: Literal[False] = False


class CompletionRequest(Request):
    prompt: str | list[int] | list[str] | list[list[int]]
    max_tokens: _Count | None = 16
    logprobs: _TopCount | None = None
    echo: Literal[False] = False
    best_of: Literal[1] = 1
