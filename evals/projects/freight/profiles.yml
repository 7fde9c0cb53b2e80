freight:
  target: prod
  outputs:
    prod:
      type: duckdb
      path: freight.duckdb
      schema: analytics
      threads: 1
