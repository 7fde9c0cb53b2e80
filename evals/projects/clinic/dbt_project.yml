name: clinic
version: "1.0.0"
profile: clinic

flags:
  send_anonymous_usage_stats: false

models:
  clinic:
    staging:
      +materialized: view
    intermediate:
      +materialized: view
    marts:
      +materialized: table
      +meta:
        owner: revenue-cycle-analytics
