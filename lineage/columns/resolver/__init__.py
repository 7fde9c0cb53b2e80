"""Works out one node's Step by walking sqlglot's tree once, with no qualifying pass."""
