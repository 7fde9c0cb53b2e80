select price_date, upper(country_code) as country_code, price_per_litre
from {{ source('market', 'fuel_prices') }}
