"""dbt's artifacts as typed objects, and the graph between the nodes."""
