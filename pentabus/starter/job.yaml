# yaml-language-server: $schema=schemas/job.schema.json

# A written plan, which needs no model. Give a job a `goal` instead, and a model plans it.
inputs:
  items: [pencil, notebook, stapler]
  low: 5

plan:
  - id: stock
    action: check_stock
    for_each: ${{ inputs.items }} # side by side
    input: {item: "${{ item }}"}

  - id: report
    action: template
    input:
      values: {stock: "${{ stock }}", low: "${{ inputs.low }}"}
      text: |
        # Stock
        {% for row in stock %}
        - {{ row.item }}: {{ row.in_stock }}{{ " (low)" if row.in_stock < low else "" }}
        {%- endfor %}

  - id: save
    action: write_file
    input: {path: stock.md, content: "${{ report }}"}

output: ${{ report }}

checks:
  - size(stock) == size(inputs.items)
