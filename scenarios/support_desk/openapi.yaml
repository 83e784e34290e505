openapi: 3.0.3
info: {title: Shop, version: "1"}
paths:
  /orders/{order_id}:
    get:
      operationId: order_status
      summary: Look up an order
      parameters: [{$ref: "#/components/parameters/OrderId"}]
      responses:
        "200":
          description: The order
          content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
  /shipments/{shipment_id}:
    get:
      operationId: track_shipment
      summary: Say where a parcel is and when it arrives
      parameters:
        - name: shipment_id
          in: path
          required: true
          description: The shipment_id from order_status, not the order's id
          schema: {type: string}
      responses:
        "200":
          description: The shipment
          content: {application/json: {schema: {$ref: "#/components/schemas/Shipment"}}}
  /orders/{order_id}/refunds:
    post:
      operationId: refund
      summary: Pay money back. Only when the request asks for a refund
      parameters: [{$ref: "#/components/parameters/OrderId"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount_eur]
              properties:
                amount_eur: {type: number, minimum: 0, exclusiveMinimum: true}
      responses:
        "201":
          description: The refund
          content: {application/json: {schema: {$ref: "#/components/schemas/Refund"}}}
components:
  parameters:
    OrderId: {name: order_id, in: path, required: true, schema: {type: string}}
  schemas:
    Order:
      type: object
      required: [item, status, total_eur, refunded_eur, shipment_id]
      properties:
        item: {type: string}
        status: {type: string}
        total_eur: {type: number}
        refunded_eur: {type: number}
        shipment_id: {type: string}
    Shipment:
      type: object
      required: [location, days_to_delivery]
      properties:
        location: {type: string}
        days_to_delivery: {type: integer}
    Refund:
      type: object
      required: [refund_id, amount_eur]
      properties:
        refund_id: {type: string}
        amount_eur: {type: number}
