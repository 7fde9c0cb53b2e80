clinic:
  target: prod
  outputs:
    prod:
      type: duckdb
      path: clinic.duckdb
      schema: analytics
      threads: 1
