{% snapshot snap_borrowers %}

{{ config(unique_key='borrower_id', strategy='timestamp', updated_at='updated_at') }}

select * from {{ ref('stg_borrowers') }}

{% endsnapshot %}
