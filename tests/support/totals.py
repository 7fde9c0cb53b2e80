"""A project for the lab: one total, tested against a ledger."""

from support.lab import sources


def off_by_ten(labs):
    lab = labs(
        {
            "models/sources.yml": sources("sales", "ledger"),
            "models/fct_sales.sql": "select * from {{ source('raw', 'sales') }}",
            "tests/ties.sql": "select * from (select sum(amount) as ours from {{ ref('fct_sales') }}), "
            "(select amount as theirs from {{ source('raw', 'ledger') }}) where ours <> theirs",
        }
    )
    lab.sql("create table raw.sales as select 110 as amount; create table raw.ledger as select 100 as amount")
    return lab
