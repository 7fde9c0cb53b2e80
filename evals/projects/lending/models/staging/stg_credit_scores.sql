with ranked as (
    select
        *,
        row_number() over (partition by borrower_id order by scored_on desc) as recency
    from {{ source('bureau', 'scores') }}
)

select
    borrower_id,
    bureau,
    score as credit_score,
    scored_on
from ranked
where recency = 1
