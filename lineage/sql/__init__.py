"""The project's SQL as trees: parsing it, building more, and what a query does to rows."""
