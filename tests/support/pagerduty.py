"""A stand-in for PagerDuty's Events API v2 that enforces the hosted service's rules.

pager_api.faults += [Response({}, 500), DROP]   # answers to give before behaving again
pager_api.events, pager_api.open                # what it accepted, and the alerts that are open
"""

import json

import pytest

from support.http import Rejected, Response, StandIn, require

ROUTING_KEY = "R" * 32


@pytest.fixture
def pager_api(monkeypatch):
    with PagerApi() as api:
        for name, value in api.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("mac_agent.tools.clients.pager._WAITS", (0, 0))
        yield api


class PagerApi(StandIn):
    def __init__(self):
        super().__init__()
        self.env = {"PAGERDUTY_ROUTING_KEY": ROUTING_KEY, "MAC_PAGERDUTY_URL": self.url}
        self.events = []
        # Each open alert's first trigger, by key.
        self.open = {}
        # The triggers that opened an alert, and so woke somebody.
        self.pages = []
        self.faults = []

    def respond(self, request):
        if self.faults:
            return self.faults.pop(0)
        event = request.body
        try:
            _check(request)
        except Rejected as broken:
            return Response({"status": "invalid event", "errors": [str(broken)]}, 400)
        self.events.append(event)
        key = event["dedup_key"]
        if event["event_action"] == "resolve":
            self.open.pop(key, None)
        elif key not in self.open:
            self.open[key] = event
            self.pages.append(event)
        return Response({"status": "success", "dedup_key": key}, 202)


def _check(request):
    event = request.body
    require(request.path == "/v2/enqueue", "no such path")
    require(event.get("routing_key") == ROUTING_KEY, "invalid routing key")
    require(event.get("event_action") in ("trigger", "acknowledge", "resolve"), "invalid action")
    require(0 < len(event.get("dedup_key", "")) <= 255, "dedup_key is missing or too long")
    require(len(json.dumps(event)) <= 512_000, "the body is too large")
    if event["event_action"] == "trigger":
        payload = event.get("payload", {})
        require(0 < len(payload.get("summary", "")) <= 1024, "summary is missing or too long")
        require(payload.get("source"), "source is missing")
        require(payload.get("severity") in ("critical", "error", "warning", "info"), "invalid severity")
