{{ config(severity='warn') }}

select submitted_on, applications, usual_applications
from {{ ref('agg_daily_funnel') }}
where submitted_on = (select max(submitted_on) from {{ ref('agg_daily_funnel') }})
    and applications not between 0.5 * usual_applications and 1.6 * usual_applications
