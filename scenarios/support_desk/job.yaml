# Refund a delivered order in full. A written plan, so it needs no model.
inputs: {order: A300}
plan:
  - id: order
    action: order_status
    input: {order_id: "${{ inputs.order }}"}
  - id: parcel
    action: track_shipment
    input: {shipment_id: "${{ order.shipment_id }}"}
  - id: paid
    action: refund
    input: {order_id: "${{ inputs.order }}", amount_eur: "${{ order.total_eur }}"}
    when: parcel.days_to_delivery == 0
  - id: after
    action: order_status
    input: {order_id: "${{ inputs.order }}"}
    depends_on: [paid]
output: "The ${{ after.item }} is ${{ after.status }}; ${{ after.refunded_eur }} EUR have been refunded."
