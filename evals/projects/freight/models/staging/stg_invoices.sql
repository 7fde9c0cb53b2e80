select id as invoice_id, shipment_id, issued_on, amount, currency, status
from {{ source('billing', 'invoices') }}
