inputs:
  pay_within: 3600
plan:
  - id: order
    action: fulfil
    input:
      order: {items: [tea, teapot], eur: 48}
      pay_within: ${{ inputs.pay_within }}
