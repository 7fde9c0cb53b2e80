"""Slack: posting once, within its limits and with text that stays text, and listening for clicks."""

import html
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from pydantic import BaseModel

from ..errors import DeliveryError
from ..settings import Environment

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_RECONNECT_SECONDS = 1.0
_LONGEST_RECONNECT_SECONDS = 60
# A post whose answer was lost may take a moment to show in the history.
_SETTLE_SECONDS = 1.0
_POSTS = 2
_RATE_LIMIT_WAITS = 2
_LONGEST_WAIT_SECONDS = 5
_PAGES = 25
_CLOCK_SKEW = timedelta(minutes=5)
_TEXT_LIMIT = 3_900
# With a dot in it, Slack would drop the metadata and only warn.
_EVENT_TYPE = "mac_agent_note"

_BAD_BLOCKS = {"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long"}
_MAY_HAVE_WORKED = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_BAD_TOKEN = "Set SLACK_BOT_TOKEN to the app's current bot token."
_MENDS = {
    "invalid_auth": _BAD_TOKEN,
    "not_authed": _BAD_TOKEN,
    "token_revoked": _BAD_TOKEN,
    "token_expired": _BAD_TOKEN,
    "account_inactive": _BAD_TOKEN,
    "not_allowed_token_type": _BAD_TOKEN,
    "missing_scope": "Give the app the chat:write scope and reinstall it.",
    "not_in_channel": "Invite the app to the channel with /invite.",
    "channel_not_found": "Check MAC_SLACK_CHANNEL or the model's meta.channel, and invite the app to it.",
    "is_archived": "Unarchive the channel, or choose another.",
    "restricted_action": "Ask a workspace admin to let the app post there.",
    "message_not_found": "The message was deleted, so there is nothing to update.",
}


class Message(BaseModel, frozen=True, defer_build=True):
    """`text` and `fallback` are plain: they are escaped and cut to size when they are sent."""

    # What a notification shows; without blocks, the whole message.
    text: str
    blocks: tuple[dict[str, Any], ...] = ()
    # The whole message, for when Slack refuses the blocks.
    fallback: str = ""
    # Slack's markup for the people whom the blocks notify, so that the fallback notifies them too.
    mentions: tuple[str, ...] = ()


class Posted(BaseModel, frozen=True, defer_build=True):
    channel_id: str
    ts: str


class Slack:
    """Every method raises DeliveryError when it could not do its job."""

    def __init__(self, env: Environment) -> None:
        from slack_bolt import App
        from slack_bolt.authorization import AuthorizeResult
        from slack_sdk import WebClient

        if env.slack_bot_token is None:
            raise DeliveryError(f"Slack is not configured. {_BAD_TOKEN}", permanent=True)
        # The SDK logs failures that are handled here, and whole requests when debugging is on.
        silent = logging.Logger("slack", logging.CRITICAL)
        silent.addHandler(logging.NullHandler())
        client = WebClient(
            token=env.slack_bot_token.get_secret_value(),
            base_url=env.mac_slack_api_url,
            timeout=_TIMEOUT_SECONDS,
            # The default handler sends a post again after a dropped connection, without looking.
            retry_handlers=[],
            logger=silent,
        )
        # Left to urllib, proxies come from the same variables, and NO_PROXY is honoured too.
        client.proxy = None
        self.app = App(
            client=client,
            logger=silent,
            # Bolt's own check calls Slack before a click is acknowledged, and drops the click if that fails.
            authorize=lambda: AuthorizeResult(enterprise_id=None, team_id=None),
            request_verification_enabled=False,
        )
        self._channel_ids: dict[str, str] = {}

    def post(
        self,
        channel: str,
        message: Message,
        key: str,
        thread: str | None = None,
        maybe_sent_since: datetime | None = None,
    ) -> Posted:
        """Post `message`, unless an attempt whose outcome was lost has already posted it under `key`."""
        if maybe_sent_since and (posted := self._find(channel, key, thread, maybe_sent_since)):
            return posted
        since = maybe_sent_since or datetime.now(UTC)
        posts = 0
        while True:
            posts += 1
            try:
                answer = self._send(
                    self.app.client.chat_postMessage,
                    message,
                    channel=channel,
                    thread_ts=thread,
                    metadata={"event_type": _EVENT_TYPE, "event_payload": {"key": key}},
                )
            except _OutcomeUnknown:
                time.sleep(_SETTLE_SECONDS)
                if posted := self._find(channel, key, thread, since):
                    return posted
                if posts == _POSTS:
                    raise
            else:
                self._channel_ids[_bare(channel)] = answer["channel"]
                return Posted(channel_id=answer["channel"], ts=answer["ts"])

    def update(self, posted: Posted, message: Message) -> None:
        self._send(self.app.client.chat_update, message, channel=posted.channel_id, ts=posted.ts)

    def whisper(self, channel_id: str, user: str, message: Message) -> None:
        """Show `message` to one person. Slack does not keep it."""
        self._send(self.app.client.chat_postEphemeral, message, channel=channel_id, user=user)

    def open_form(self, trigger_id: str, view: dict[str, Any]) -> None:
        """A click's trigger lasts three seconds."""
        _call(self.app.client.views_open, trigger_id=trigger_id, view=view)

    @contextmanager
    def listening(self, app_token: str) -> Iterator[None]:
        """Feed `app` over Socket Mode. It connects in the background, so an outage raises nothing here."""
        from slack_bolt.adapter.socket_mode import SocketModeHandler

        # The SDK's own retries are silent, start only after a first success, and can sleep without bound.
        socket = SocketModeHandler(self.app, app_token, auto_reconnect_enabled=False).client
        socket.issue_new_wss_url = lambda: self._socket_url(app_token)
        if socket.proxy and proxy_bypass(urlsplit(self.app.client.base_url).netloc):
            socket.proxy = None
        stop = threading.Event()
        threading.Thread(target=_stay_connected, args=(socket, stop), name="slack", daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            socket.close()

    def _socket_url(self, app_token: str) -> str:
        try:
            return _call(self.app.client.apps_connections_open, app_token=app_token)["url"]
        except _Refused as refusal:
            raise DeliveryError(
                f"Slack answered {refusal.code}. Turn on the app's Socket Mode, and set SLACK_APP_TOKEN to "
                "an app-level token with the connections:write scope."
            ) from None

    def _send(self, method: Callable[..., Any], message: Message, **where: Any) -> Any:
        # Without these, Slack formats the text, links what looks like a name, and fetches URLs found in data.
        options = where | {"parse": "none", "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        if message.blocks:
            try:
                return _call(method, text=_fit(message.text), blocks=list(message.blocks), **options)
            except _Refused as refusal:
                if refusal.code not in _BAD_BLOCKS:
                    raise
        people = f" · cc {' '.join(message.mentions)}" if message.mentions else ""
        text = _fit(message.fallback or message.text, _TEXT_LIMIT - len(people)) + people
        # An update that names no blocks would keep the old ones.
        return _call(method, text=text, blocks=[], **options)

    def _find(self, channel: str, key: str, thread: str | None, since: datetime) -> Posted | None:
        client = self.app.client
        try:
            if (channel_id := self._channel_id(channel)) is None:
                return None
            for message in _pages(
                client.conversations_replies if thread else client.conversations_history,
                "messages",
                channel=channel_id,
                oldest=f"{(since - _CLOCK_SKEW).timestamp():.6f}",
                include_all_metadata=True,
                **({"ts": thread} if thread else {}),
            ):
                metadata = message.get("metadata") or {}
                if metadata.get("event_type") == _EVENT_TYPE and metadata["event_payload"].get("key") == key:
                    return Posted(channel_id=channel_id, ts=message["ts"])
        except _Refused:
            # The app may never be allowed to look, and a duplicate is better than a lost note.
            pass
        return None

    def _channel_id(self, channel: str) -> str | None:
        return self._channel_ids.get(_bare(channel)) or find_channel(channel, self._channels)

    def _channels(self, kind: str) -> Iterator[dict[str, Any]]:
        listing = self.app.client.conversations_list
        with suppress(_Refused):
            for found in _pages(listing, "channels", types=kind, exclude_archived=True):
                self._channel_ids[found["name"]] = found["id"]
                yield found


def find_channel(channel: str, of_kind: Callable[[str], Iterator[dict[str, Any]]]) -> str | None:
    """A post takes a channel's name, but its history takes only the id."""
    if re.fullmatch(r"[CGD][A-Z0-9]{8,}", channel):
        return channel
    # Each kind needs its own scope, and asking for both fails if either is missing.
    listed = (found for kind in ("public_channel", "private_channel") for found in of_kind(kind))
    return next((found["id"] for found in listed if found["name"] == _bare(channel)), None)


class _OutcomeUnknown(DeliveryError):
    def __init__(self, what: str) -> None:
        super().__init__(f"Slack {what}. If this lasts, check the network and MAC_SLACK_API_URL.")


class _Refused(DeliveryError):
    def __init__(self, code: str, channel: str | None) -> None:
        mend = _MENDS.get(code, "Slack's API reference explains the code.")
        where = f" for {channel}" if channel else ""
        super().__init__(f"Slack answered {code}{where}. {mend}", permanent=True, code=code)


def _stay_connected(socket: Any, stop: threading.Event) -> None:
    backoff = wait = 0.0
    while not stop.wait(wait):
        try:
            if not socket.is_connected():
                socket.connect_to_new_endpoint()
                if not socket.is_connected():
                    raise _OutcomeUnknown("did not open the socket")
                log.info("The Slack buttons are connected.")
            backoff = wait = _RECONNECT_SECONDS
        except DeliveryError as error:
            backoff = min(2 * backoff or _RECONNECT_SECONDS, _LONGEST_RECONNECT_SECONDS)
            wait = max(backoff, error.retry_after or 0)
            log.warning("The Slack buttons are not connected; next try in %.0f s. %s", wait, error)


def _call(method: Callable[..., Any], **arguments: Any) -> Any:
    """The SDK's errors are never quoted or chained: they can hold the request, and with it the token."""
    from slack_sdk.errors import SlackApiError, SlackRequestError

    waits = 0
    while True:
        try:
            return method(**arguments)
        except SlackApiError as error:
            response = error.response
        except (OSError, HTTPException):
            raise _OutcomeUnknown("did not answer") from None
        except (SlackRequestError, ValueError):
            raise DeliveryError(
                "Slack could not be called. Check MAC_SLACK_API_URL and SLACK_BOT_TOKEN for typos.",
                permanent=True,
            ) from None
        code = str(response.data.get("error")) if isinstance(response.data, dict) else ""
        if response.status_code == 429 or code == "ratelimited":
            asked = {name.lower(): value for name, value in response.headers.items()}.get("retry-after", "")
            wait = int(asked) if asked.isdecimal() else 1
            if waits == _RATE_LIMIT_WAITS or wait > _LONGEST_WAIT_SECONDS:
                raise DeliveryError(f"Slack is rate limiting the app for {wait} s.", retry_after=wait)
            waits += 1
            time.sleep(wait)
        elif response.status_code >= 500 or code in _MAY_HAVE_WORKED or not re.fullmatch(r"[a-z_]+", code):
            raise _OutcomeUnknown(f"failed to handle the request (HTTP {response.status_code})")
        else:
            raise _Refused(code, arguments.get("channel"))


def _pages(method: Callable[..., Any], field: str, **arguments: Any) -> Iterator[dict[str, Any]]:
    cursor = None
    for _ in range(_PAGES):
        page = _call(method, cursor=cursor, limit=999, **arguments)
        yield from page.get(field, ())
        if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
            return


def _bare(channel: str) -> str:
    return channel.removeprefix("#").lower()


def _fit(text: str, limit: int = _TEXT_LIMIT) -> str:
    """Escape `text` and cut it to size. The last line is kept: in a note it names the incident."""
    escaped = html.escape(text, quote=False)
    if len(escaped) <= limit:
        return escaped
    last = escaped.rpartition("\n")[2]
    ending = "…\n(Cut to fit Slack.)" + (f"\n{last}" if len(last) < limit // 2 else "")
    return re.sub(r"&\w*$", "", escaped[: limit - len(ending)]) + ending
