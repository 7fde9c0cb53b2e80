name: freight
version: "1.0.0"
profile: freight

flags:
  send_anonymous_usage_stats: false

models:
  freight:
    staging:
      +materialized: view
    intermediate:
      +materialized: ephemeral
    marts:
      +materialized: table
      +meta:
        owner: freight-analytics
