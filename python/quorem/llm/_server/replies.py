"""The choices of a reply, in the forms of OpenAI's API: in pieces for a stream, and whole."""

from abc import ABC, abstractmethod
from typing import Any

from quorem.llm import Output, Tokenizer
from quorem.llm._server.requests import ChatRequest
from quorem.llm._server.tools import CallReader

Json = dict[str, Any]
#: What OpenAI gives for the log-probability of an impossible token. JSON has no infinity.
_LEAST = -9999.0


class Choice(ABC):
    #: The reply's `object`, that of each piece of a stream, and the start of its id.
    kind: str
    piece_kind: str
    prefix: str

    def __init__(self, index: int, tokenizer: Tokenizer, has_logprobs: bool) -> None:
        self._index, self._tokenizer, self._has_logprobs = index, tokenizer, has_logprobs
        self._texts: list[str] = []
        self._finish_reason: str | None = None
        #: The outputs that have a token.
        self.outputs: list[Output] = []

    @abstractmethod
    def add(self, output: Output) -> Json | None:
        """The piece to stream for an output, if it has anything to say."""

    @abstractmethod
    def whole(self) -> Json: ...

    @abstractmethod
    def _logprobs(self, first: int) -> Json:
        """Of the tokens from `first` on."""

    def _record(self, output: Output, text: str) -> int:
        """Gives the number of tokens before the output."""
        before = len(self.outputs)
        self.outputs += [output] if output.token is not None else []
        self._texts.append(text)
        self._finish_reason = output.finish_reason
        return before

    def _common(self, first: int) -> Json:
        logprobs = self._logprobs(first) if self._has_logprobs else None
        return {"index": self._index, "logprobs": logprobs, "finish_reason": self._finish_reason}

    def _entry(self, token: int | None, logprob: float | None) -> Json:
        assert token is not None and logprob is not None
        data = self._tokenizer._token_bytes(token)
        text = data.decode(errors="backslashreplace") or f"token_id:{token}"
        return {"token": text, "logprob": max(logprob, _LEAST), "bytes": list(data) or None}


class TextChoice(Choice):
    kind = piece_kind = "text_completion"
    prefix = "cmpl"

    def __init__(self, index: int, tokenizer: Tokenizer, has_logprobs: bool) -> None:
        super().__init__(index, tokenizer, has_logprobs)
        #: How much text came before each output.
        self._offsets = [0]

    def add(self, output: Output) -> Json | None:
        first = self._record(output, output.text)
        self._offsets.append(self._offsets[-1] + len(output.text))
        has_news = output.text or output.finish_reason or self._has_logprobs
        return self._common(first) | {"text": output.text} if has_news else None

    def whole(self) -> Json:
        return self._common(0) | {"text": "".join(self._texts)}

    def _logprobs(self, first: int) -> Json:
        outputs = self.outputs[first:]
        own = [self._entry(output.token, output.logprob) for output in outputs]
        tops = ([self._entry(*each) for each in output.top_logprobs.items()] for output in outputs)
        return {
            "tokens": [entry["token"] for entry in own],
            "token_logprobs": [entry["logprob"] for entry in own],
            "top_logprobs": [{entry["token"]: entry["logprob"] for entry in top} for top in tops],
            "text_offset": self._offsets[first : len(self.outputs)],
        }


class ChatChoice(Choice):
    kind, piece_kind, prefix = "chat.completion", "chat.completion.chunk", "chatcmpl"

    def __init__(self, index: int, tokenizer: Tokenizer, request: ChatRequest) -> None:
        super().__init__(index, tokenizer, request.logprobs)
        names = {tool.function.name for tool in request.tools if request.tool_choice != "none"}
        self._reader = CallReader(names) if names else None
        self._most_calls = None if request.parallel_tool_calls else 1
        self._calls: list[Json] = []

    def add(self, output: Output) -> Json | None:
        text = self._reader.push(output.text) if self._reader else output.text
        if self._reader and output.finish_reason:
            rest, calls = self._reader.finish()
            text, self._calls = text + rest, calls[: self._most_calls]
        delta: Json = {} if self._texts else {"role": "assistant", "content": ""}
        first = self._record(output, text)
        if text:
            delta["content"] = text
        if self._calls:
            delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(self._calls)]
            self._finish_reason = "tool_calls" if self._finish_reason == "stop" else "length"
        has_news = delta or output.finish_reason or self._has_logprobs
        return self._common(first) | {"delta": delta} if has_news else None

    def whole(self) -> Json:
        message: Json = {"role": "assistant", "content": "".join(self._texts)}
        if self._calls:
            message |= {"content": message["content"] or None, "tool_calls": self._calls}
        return self._common(0) | {"message": message}

    def _logprobs(self, first: int) -> Json:
        content = [
            self._entry(output.token, output.logprob)
            | {"top_logprobs": [self._entry(*each) for each in output.top_logprobs.items()]}
            for output in self.outputs[first:]
        ]
        return {"content": content}
