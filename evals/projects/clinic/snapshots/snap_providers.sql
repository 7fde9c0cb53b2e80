{% snapshot snap_providers %}

{{ config(schema='snapshots', unique_key='id', strategy='timestamp', updated_at='updated_at') }}

select id, npi, specialty, location_id, weekly_hours, updated_at
from {{ source('ehr', 'providers') }}

{% endsnapshot %}
