select shipments.shipment_id, shipments.delivered_on
from {{ ref('fct_shipments') }} as shipments
left join {{ ref('fct_invoices') }} as invoices on shipments.shipment_id = invoices.shipment_id
where shipments.status = 'delivered' and invoices.invoice_id is null
