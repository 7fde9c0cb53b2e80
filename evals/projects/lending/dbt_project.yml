name: lending
version: "1.0.0"
profile: lending

flags:
  send_anonymous_usage_stats: false

models:
  lending:
    staging:
      +materialized: view
    intermediate:
      +materialized: view
    marts:
      +materialized: table
      +meta:
        owner: credit-analytics
