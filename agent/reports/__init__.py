"""Commands that report on a project and change nothing: coverage, audit, trace and doctor."""
