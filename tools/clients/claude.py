"""The one Claude loop: a structured answer, reached through typed tools, within budgets."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from ...errors import ServiceError
from ...settings import ClaudeSettings, EnvSettings
from .claude_api import ContentBlock, Endpoint, Outage, Reply, RequestFailed

Output = TypeVar("Output", bound=BaseModel)
_Json = dict[str, Any]
# Takes a request and a way to send it. Returns the reply, or raises NoAnswer.
Interceptor = Callable[[_Json, Callable[[], Reply]], Reply]

# Thinking counts against a reply's tokens, so a reply with little room is paid for and then cut off.
_MOST_REPLY_TOKENS = 16_000
_LEAST_REPLY_TOKENS = 2_000

_NO_MORE_TOOLS = "The budget for tools is spent. Answer now from what you have."
_NO_KEY = "no API key is set"
_UNREADABLE = "Claude's answer was not in the form asked for"
_STOPS = {
    "refusal": "Claude declined to answer",
    "max_tokens": "Claude's answer was cut off",
    "model_context_window_exceeded": "Claude's answer was cut off",
}


class NoAnswer(ServiceError):
    """Claude gave nothing usable. The text is a phrase fit for a note, and never quotes the service."""


class ToolRefused(Exception):
    """Raised by a tool that will not run. Claude reads the message, so it should say what to try instead."""


@dataclass(frozen=True)
class Tool:
    """A function that Claude may call, with the model that its arguments must fit."""

    name: str
    description: str
    arguments: type[BaseModel]
    # Takes an instance of `arguments`.
    run: Callable[[Any], str]


@dataclass
class Usage:
    """The tokens, calls and seconds spent so far."""

    input_tokens: int = 0
    cache_write_tokens: int = 0
    cache_read_tokens: int = 0
    output_tokens: int = 0
    # Requests sent, failed ones included.
    calls: int = 0
    # Time spent inside conversations, their tools included.
    seconds: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cache_write_tokens + self.cache_read_tokens + self.output_tokens


class Claude:
    """A model, and the tokens and seconds that its conversations share.

    An `interceptor` is handed every request, with or without a key, and decides whether to send it.
    """

    def __init__(
        self, env: EnvSettings, settings: ClaudeSettings, interceptor: Interceptor | None = None
    ) -> None:
        self.model = env.mac_model or settings.model
        self.settings = settings
        self.usage = Usage()
        self._env = env
        self._endpoint = Endpoint(env, self._count_call)
        self._interceptor = interceptor
        # Once set, every later question fails at once: sixty incidents must not each wait out an outage.
        self._outage = None if env.anthropic_api_key or interceptor else _NO_KEY

    def conversation(
        self, system: str, output: type[Output], tools: Sequence[Tool] = ()
    ) -> "Conversation[Output]":
        return Conversation(self, system, output, tools)

    def _send(self, request: _Json, deadline: float) -> Reply:
        post = partial(self._post, request, deadline)
        reply = self._interceptor(request, post) if self._interceptor else post()
        self.usage.input_tokens += reply.usage.input_tokens
        self.usage.cache_write_tokens += reply.usage.cache_creation_input_tokens or 0
        self.usage.cache_read_tokens += reply.usage.cache_read_input_tokens or 0
        self.usage.output_tokens += reply.usage.output_tokens
        return reply

    def _post(self, request: _Json, deadline: float) -> Reply:
        if not self._env.anthropic_api_key:
            raise NoAnswer(_NO_KEY)
        try:
            return self._endpoint.post(request, deadline)
        except RequestFailed as failure:
            # An interceptor sees every request, so that a replay finds each one that it makes.
            if isinstance(failure, Outage) and not self._interceptor:
                self._outage = str(failure)
            raise NoAnswer(str(failure)) from None

    def _count_call(self) -> None:
        self.usage.calls += 1


class Conversation(Generic[Output]):
    """Only ever appended to: a thinking block is void once anything before it changes."""

    def __init__(self, claude: Claude, system: str, output: type[Output], tools: Sequence[Tool]) -> None:
        self._claude = claude
        self._system = system
        self._output = output
        self._tools = {tool.name: tool for tool in tools}
        self._messages: list[_Json] = []
        self._turns_left = claude.settings.max_turns

    def ask(self, text: str) -> Output:
        """Claude's answer to `text`, after any tool calls. Ask again to correct it. Raises NoAnswer."""
        claude = self._claude
        if claude._outage:
            raise NoAnswer(claude._outage)
        # Loading the SDK takes seconds on a busy machine, which are not Claude's to pay for.
        preamble = self._preamble
        started = time.monotonic()
        deadline = started + claude.settings.max_seconds - claude.usage.seconds
        try:
            reply = self._turn([{"type": "text", "text": text}], deadline)
            while reply.stop_reason == "tool_use" and (calls := reply.blocks("tool_use")):
                reply = self._turn([self._result(call, deadline) for call in calls], deadline)
        finally:
            claude.usage.seconds += time.monotonic() - started
        if reply.stop_reason != "end_turn":
            raise NoAnswer(_STOPS.get(reply.stop_reason, _UNREADABLE))
        try:
            answer = json.loads("".join(block.text for block in reply.blocks("text")))
            return _validate(self._output, answer, preamble["output_config"]["format"]["schema"])
        except ValueError:
            raise NoAnswer(_UNREADABLE) from None

    def _turn(self, content: list[_Json], deadline: float) -> Reply:
        claude = self._claude
        # Three characters to a token errs on the side of stopping early.
        prompt_tokens = len(json.dumps([self._preamble, self._messages, content])) // 3
        room = claude.settings.max_tokens - claude.usage.tokens - prompt_tokens
        seconds = deadline - time.monotonic()
        for budget, spent in (
            ("turns", self._turns_left < 1),
            ("tokens", room < _LEAST_REPLY_TOKENS),
            ("time", seconds <= 0),
        ):
            if spent:
                raise NoAnswer(f"Claude's budget of {budget} was spent")

        request = self._preamble | {"max_tokens": min(room, _MOST_REPLY_TOKENS)}
        # Tools close while there is still enough left for an answer and one correction.
        if self._tools and (
            self._turns_left <= 2
            or room < 2 * (prompt_tokens + _LEAST_REPLY_TOKENS)
            or seconds < claude.settings.max_seconds / 4
        ):
            content = [*content, {"type": "text", "text": _NO_MORE_TOOLS}]
            request["tool_choice"] = {"type": "none"}
        self._turns_left -= 1
        self._messages.append({"role": "user", "content": content})
        reply = claude._send(request | {"messages": self._messages}, deadline)
        if reply.stop_reason in ("end_turn", "tool_use"):
            whole = [block.model_dump(exclude_unset=True) for block in reply.content]
            self._messages.append({"role": "assistant", "content": whole})
        return reply

    def _result(self, call: ContentBlock, deadline: float) -> _Json:
        """Every call gets a result, refused or not: the API rejects a history with one missing."""
        result = {"type": "tool_result", "tool_use_id": call.id}
        try:
            return result | {"content": self._run(call, deadline)}
        except ToolRefused as refusal:
            return result | {"content": str(refusal) or "Refused.", "is_error": True}

    def _run(self, call: ContentBlock, deadline: float) -> str:
        if time.monotonic() >= deadline:
            raise ToolRefused(_NO_MORE_TOOLS)
        if (tool := self._tools.get(call.name)) is None:
            raise ToolRefused(f"There is no such tool. The tools are: {', '.join(self._tools)}.")
        try:
            arguments = _validate(tool.arguments, call.input, tool.arguments.model_json_schema())
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolRefused("; ".join(problems)) from None
        return tool.run(arguments)

    @cached_property
    def _preamble(self) -> _Json:
        """The part of a request that is the same on every turn."""
        from anthropic import transform_schema

        cached = {"cache_control": {"type": "ephemeral"}}
        config: _Json = {"format": {"type": "json_schema", "schema": transform_schema(self._output)}}
        # Haiku 4.5 has no effort setting.
        if "haiku-4" not in self._claude.model:
            config["effort"] = self._claude.settings.effort
        tools = [
            {
                "name": tool.name,
                "description": tool.description,
                "input_schema": transform_schema(tool.arguments),
                "strict": True,
            }
            for tool in self._tools.values()
        ]
        # The mark on the system prompt serves the next conversation; the top-level one, the next turn.
        return {
            "model": self._claude.model,
            "system": [{"type": "text", "text": self._system, **cached}],
            "output_config": config,
            **cached,
            **({"tools": tools} if tools else {}),
        }


def _validate(model: type[Output], data: Any, schema: _Json) -> Output:
    """Validate `data`, allowing for enum values that come back in another letter case."""

    def recase(value: Any, part: _Json) -> Any:
        if "$ref" in part:
            part = schema["$defs"][part["$ref"].rpartition("/")[2]]
        for option in part.get("anyOf", ()):
            value = recase(value, option)
        if isinstance(value, dict):
            return {key: recase(item, part.get("properties", {}).get(key, {})) for key, item in value.items()}
        if isinstance(value, list):
            return [recase(item, part.get("items", {})) for item in value]
        if isinstance(value, str) and value not in (choices := part.get("enum", ())):
            return next((choice for choice in choices if str(choice).lower() == value.lower()), value)
        return value

    return model.model_validate(recase(data, schema))
