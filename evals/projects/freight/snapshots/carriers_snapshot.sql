{% snapshot carriers_snapshot %}
{{ config(unique_key='id', strategy='timestamp', updated_at='updated_at') }}

select id, carrier_name, tier, updated_at from {{ source('tms', 'carriers') }}

{% endsnapshot %}
