lending:
  target: prod
  outputs:
    prod:
      type: duckdb
      path: lending.duckdb
      schema: analytics
      threads: 1
