"""Clients of outside services and programs: Claude, Slack, PagerDuty, Redis and dbt."""
