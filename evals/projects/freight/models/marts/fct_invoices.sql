select
    invoices.*,
    shipments.customer_id,
    shipments.quoted_amount,
    invoices.issued_on + customers.payment_terms_days as due_on
from {{ ref('int_invoices_unioned') }} as invoices
left join {{ ref('stg_shipments') }} as shipments on invoices.shipment_id = shipments.shipment_id
left join {{ ref('stg_customers') }} as customers on shipments.customer_id = customers.customer_id
