with daily as (
    select
        cast(submitted_at as date) as submitted_on,
        count(*) as applications,
        count(case when status = 'approved' then 1 end) as approvals,
        count(case when status = 'declined' then 1 end) as declines
    from {{ ref('stg_applications') }}
    group by 1
)

select
    *,
    approvals / nullif(approvals + declines, 0) as approval_rate,
    avg(applications) over (order by submitted_on rows between 14 preceding and 1 preceding) as usual_applications
from daily
