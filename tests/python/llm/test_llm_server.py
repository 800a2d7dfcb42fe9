"""`quorem serve`, through the `openai` client, on a port of this machine that the test opens."""

import contextlib
import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import uvicorn
from tiny_models import CHAT_TEMPLATE, LLAMA, write_gguf

from quorem import _cli, llm
from quorem.llm._server import app
from quorem.llm._server.tools import CallReader

# The client marks the endpoint `completions` so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

CHAT = [{"role": "user", "content": "Hi"}]
GREEDY = {"model": "tiny", "temperature": 0, "max_tokens": 12}
HEADERS = {"Authorization": "Bearer key", "Content-Type": "application/json"}
PLACES = 4


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    metadata = {"tokenizer.chat_template": CHAT_TEMPLATE}
    return write_gguf(tmp_path_factory.mktemp("model"), LLAMA, metadata=metadata)


@pytest.fixture(scope="module")
def model(file):
    return llm.load(file)


@pytest.fixture(scope="module")
def port(model):
    application = app.create(model, "tiny", parallel=2, queue=2, api_key="key", is_local=True)
    server = uvicorn.Server(uvicorn.Config(application, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


def client_of(url, key="key"):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=direct)


@pytest.fixture(scope="module")
def client(port):
    with client_of(f"http://127.0.0.1:{port}/v1") as client:
        yield client


def send(port, body, headers=None, path="/v1/completions"):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request("POST", path, body, HEADERS | (headers or {}))
    return connection


def answer(*arguments, **options):
    with contextlib.closing(send(*arguments, **options)) as connection:
        response = connection.getresponse()
        return response.status, json.loads(response.read()).get("error", {}).get("message")


def expected(model, prompt, **options):
    outputs = list(model.stream(prompt, **{"max_tokens": 12} | options))
    return "".join(output.text for output in outputs), outputs


def test_a_chat_has_the_models_reply_whole_and_streamed(client, model):
    prompt = model.tokenizer.encode_chat(CHAT)
    text, outputs = expected(model, prompt, logprobs=2)
    options = GREEDY | {"messages": CHAT, "logprobs": True, "top_logprobs": 2}
    reply = client.chat.completions.create(**options)
    (choice,) = reply.choices
    assert (choice.message.role, choice.message.content) == ("assistant", text)
    assert (choice.finish_reason, reply.model, reply.object) == (
        "length",
        "tiny",
        "chat.completion",
    )
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(prompt), 12)
    for entry, output in zip(choice.logprobs.content, outputs[:-1], strict=True):
        found = [entry.logprob, *(each.logprob for each in entry.top_logprobs)]
        assert found == pytest.approx([output.logprob, *output.top_logprobs.values()], abs=1e-4)
    assert (
        b"".join(bytes(e.bytes) for e in choice.logprobs.content).decode(errors="replace") == text
    )

    *chunks, last = client.chat.completions.create(
        **options, stream=True, stream_options={"include_usage": True}
    )
    pieces = [chunk.choices[0] for chunk in chunks]
    assert pieces[0].delta.role == "assistant"
    assert "".join(piece.delta.content or "" for piece in pieces) == text
    assert [piece.finish_reason for piece in pieces] == [None] * 12 + ["length"]
    assert sum(len(piece.logprobs.content) for piece in pieces) == 12
    assert (last.choices, last.usage) == ([], reply.usage)


def test_a_completion_takes_several_prompts_and_each_option(client, model):
    extra = {"top_k": 50, "min_p": 0.01, "repetition_penalty": 1.5}
    options = {"temperature": 0.8, "top_p": 0.9, "seed": 5, "n": 2, "stop": ["e"], "logprobs": 1}
    options |= {"frequency_penalty": 1, "presence_penalty": 0.5, "logit_bias": {"70": 2}}
    reply = client.completions.create(**GREEDY | options, prompt=["Hi", "Ho"], extra_body=extra)
    penalties = llm.Penalties(repetition=1.5, frequency=1, presence=0.5, bias={70: 2})
    for index, choice in enumerate(reply.choices):
        prompt = model.tokenizer.encode(["Hi", "Ho"][index // 2])
        sampler = llm.Sampler(0.8, top_p=0.9, top_k=50, min_p=0.01, seed=5 + index % 2)
        text, outputs = expected(model, prompt, sampler=sampler, penalties=penalties, stop="e")
        assert (choice.index, choice.text) == (index, text)
        assert choice.finish_reason == outputs[-1].finish_reason
        assert len(choice.logprobs.tokens) == len(choice.logprobs.text_offset) == len(outputs) - 1
    assert len(reply.choices) == 4
    chunks = client.completions.create(**GREEDY, prompt=[5, 6], stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected(model, [5, 6])[0]


def test_requests_at_once_each_get_their_own_reply(client, model):
    def ask(count):
        return client.completions.create(**GREEDY, prompt=[7] * count).choices[0].text

    counts = [1, 140, 33, 9, 60, 2]
    with ThreadPoolExecutor(PLACES - 1) as pool:
        assert list(pool.map(ask, counts)) == [expected(model, [7] * n)[0] for n in counts]


def test_the_models_are_listed(client):
    assert (
        [each.id for each in client.models.list()]
        == [client.models.retrieve("tiny").id]
        == ["tiny"]
    )
    with pytest.raises(openai.NotFoundError, match="only the model 'tiny'"):
        client.completions.create(model="other", prompt="Hi")
    with pytest.raises(openai.NotFoundError, match="POST /v1/embeddings"):
        client.embeddings.create(model="tiny", input="Hi")


SCHEMA = {"properties": {"a": {"$ref": "#/$defs/a"}}, "required": ["a"], "type": "object"}
SCHEMA |= {"additionalProperties": False, "$defs": {"a": {"enum": [7, 8]}}}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]


def test_a_reply_keeps_to_a_schema(client):
    form = {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA, "strict": True}}
    (choice,) = client.chat.completions.create(
        model="tiny", messages=CHAT, response_format=form
    ).choices
    assert (choice.message.content, choice.finish_reason) in [
        (f'{{"a": {n}}}', "stop") for n in (7, 8)
    ]


def test_a_forced_call_is_valid_and_can_be_answered(client):
    options = {"model": "tiny", "messages": CHAT, "tools": TOOLS, "temperature": 0}
    (choice,) = client.chat.completions.create(**options, tool_choice="required").choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content, call.function.name) == (
        "tool_calls",
        None,
        "f",
    )
    assert json.loads(call.function.arguments) in ({"a": 7}, {"a": 8})
    named = {"type": "function", "function": {"name": "f"}}
    *_, last = client.chat.completions.create(**options, tool_choice=named, stream=True)
    assert last.choices[0].delta.tool_calls[0].function.arguments == call.function.arguments

    result = {"role": "tool", "tool_call_id": call.id, "content": [{"type": "text", "text": "9"}]}
    reply = client.chat.completions.create(**GREEDY, messages=[*CHAT, choice.message, result])
    assert reply.usage.prompt_tokens > len(call.function.arguments) + 50


CALL = '{"name": "f", "arguments": {"a": 1}}'


@pytest.mark.parametrize(
    ("reply", "shown", "calls"),
    [
        (f"So:\n<tool_call>\n{CALL}\n</tool_call>\n<tool_call>{CALL}</tool_call>", "So:\n", 2),
        (" " + CALL.replace("arguments", "parameters"), "", 1),
        (f"[{CALL}, {CALL}]", "", 2),
        ("a < b {} <tool", None, 0),
        (CALL.replace('"f"', '"g"'), None, 0),
        (f"<tool_call>{CALL[:-1]}", None, 0),
        (f"{CALL} is one", None, 0),
    ],
)
def test_calls_are_found_in_a_reply_and_no_text_is_lost(reply, shown, calls):
    reader = CallReader({"f"})
    text = "".join(reader.push(reply[at : at + 3]) for at in range(0, len(reply), 3))
    rest, found = reader.finish()
    assert text + rest == (reply if shown is None else shown)
    assert [call["function"] for call in found] == [{"name": "f", "arguments": '{"a": 1}'}] * calls


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reasoning_effort": "low"}, "reasoning_effort: this server does not support it"),
        ({"store": True}, "store: "),
        ({"temperature": 3}, "temperature: "),
        ({"extra_body": {"min_p": 2}}, "min_p is 2"),
        ({"max_tokens": "7"}, "max_tokens: "),
        ({"n": PLACES + 1}, "the most is 4"),
        ({"stop": ""}, "stop"),
        ({"logit_bias": {"999": 1}}, "not 999"),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"messages": []}, "messages: "),
        ({"messages": [{"role": "user"}]}, "needs content"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "content.*text"),
        ({"messages": [{"role": "user", "content": "7" * 400}]}, "context holds 331"),
        ({"tool_choice": "required"}, "not in tools"),
        ({"extra_body": {"regex": "("}}, "Constraint.regex"),
        ({"extra_body": {"regex": "a"}, "response_format": {"type": "json_object"}}, "only one"),
    ],
)
def test_a_bad_request_is_refused_by_name(options, message, client):
    with pytest.raises(openai.BadRequestError, match=message):
        client.chat.completions.create(**GREEDY | {"messages": CHAT} | options)


def test_a_body_that_is_no_request_is_refused(port):
    for body, headers, status, message in [
        ("{", {}, 400, "the body: Invalid JSON"),
        ("[" * 100_000, {}, 400, "the body: Invalid JSON"),
        ('{"model": "tiny", "prompt": "\\ud800"}', {}, 400, "the body"),
        (GREEDY | {"prompt": []}, {}, 400, "the prompt is empty"),
        (GREEDY | {"prompt": [10**30]}, {}, 400, "token ids"),
        (GREEDY | {"prompt": "a", "echo": True}, {}, 400, "echo"),
        ("{}", {"Content-Type": "text/plain"}, 415, "application/json"),
        ("", {"Content-Length": str(2**40)}, 413, "over the limit"),
        (iter([b" " * 2**20, b" "]), {}, 413, "over the limit"),
    ]:
        found = answer(port, body, headers)
        assert found[0] == status and message in found[1], found


def test_pages_and_strangers_are_not_answered(port):
    body = GREEDY | {"prompt": "a"}
    for headers, status in [
        ({"Host": f"localhost:{port}"}, 200),
        ({"Host": f"[::1]:{port}"}, 200),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": f"localhost.page.example:{port}"}, 403),
        ({"Authorization": "Bearer kez"}, 401),
        ({"Authorization": "Bearer kéy"}, 401),
        ({"Authorization": ""}, 401),
    ]:
        assert answer(port, body, headers)[0] == status, headers


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_full_queue_is_refused_and_a_client_that_leaves_frees_its_place(port, model, monkeypatch):
    batches, may_step, step = [], threading.Event(), llm.Batch.step

    def held_step(batch):
        batches.append(batch)
        may_step.wait()
        return step(batch)

    monkeypatch.setattr(llm.Batch, "step", held_step)
    body = GREEDY | {"prompt": [5, 6]}
    try:
        clients = [send(port, body | {"stream": number == 0}) for number in range(PLACES)]
        wait_for(lambda: batches and len(batches[0]) == PLACES)
        assert answer(port, body) == (429, "the queue is full; try again later")
        for leaving in clients[:2]:
            leaving.close()
        wait_for(lambda: len(batches[0]) == PLACES - 2)
        clients += [send(port, body) for _ in range(2)]
        wait_for(lambda: len(batches[0]) == PLACES)
    finally:
        may_step.set()
    for staying in clients[2:]:
        with contextlib.closing(staying):
            assert (
                json.load(staying.getresponse())["choices"][0]["text"] == expected(model, [5, 6])[0]
            )


def test_a_step_that_fails_ends_its_requests_and_not_the_server(client, monkeypatch):
    def fail(_):
        raise MemoryError("no room")

    with monkeypatch.context() as patch:
        patch.setattr(llm.Batch, "step", fail)
        with pytest.raises(openai.InternalServerError, match="no room"):
            client.completions.create(**GREEDY, prompt="a")
        with pytest.raises(openai.APIError, match="no room"):
            list(client.completions.create(**GREEDY, prompt="a", stream=True))
    assert client.completions.create(**GREEDY, prompt="a").usage.completion_tokens == 12


def test_the_command_serves_on_the_loopback_address_until_ctrl_c(file, model):
    command = [sys.executable, "-m", "quorem", "serve", file, "--port", "0", "--api-key", "k"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = server.stderr.readline() + server.stderr.readline()
            (url,) = re.findall(r"Serving model at (http://127\.0\.0\.1:\d+/v1)", said)
            with client_of(url, "k") as client:
                reply = client.completions.create(**GREEDY | {"model": "model"}, prompt=[5, 6])
                assert reply.choices[0].text == expected(model, [5, 6])[0]
                with pytest.raises(openai.AuthenticationError):
                    client.with_options(api_key="other").models.list()
            server.send_signal(signal.SIGINT)
            assert (server.wait(120), server.stderr.read().strip()) == (130, "")
        finally:
            server.kill()


def test_the_command_explains_what_it_refuses(file, port, monkeypatch, capsys):
    assert _cli.main(["serve", str(file), "--port", str(port)]) == 1
    assert "already in use" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert _cli.main(["serve", str(file)]) == 1
    assert "pip install 'quorem[serve]'" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        _cli.main(["serve", str(file), "--api-key", ""])


def test_what_the_client_adds_to_a_reply_may_be_sent_back(client):
    def reply(message, **options):
        messages = [*CHAT, {"role": "assistant", "content": '{"a": 1}'} | message, *CHAT]
        return client.chat.completions.create(messages=messages, **GREEDY | options).choices

    assert reply({"parsed": {"a": 1}, "annotations": [], "refusal": None}) == reply({})
    assert reply({}, temperature=1, top_p=0) == reply({})
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    echoed = call | {"index": 0, "function": call["function"] | {"parsed_arguments": {}}}
    assert reply({"tool_calls": [echoed]}) == reply({"tool_calls": [call]})
    with pytest.raises(openai.BadRequestError, match="content: .* array or a string"):
        reply({"content": 3})
