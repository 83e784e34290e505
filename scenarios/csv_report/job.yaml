# Four branches read the file at once. The report is written under a lock, and then checked.
# The figures in sales.csv are made up.
inputs:
  file: sales.csv
  large_order: 100 # units
  chart: false # true needs the extra `charts`

plan:
  - id: totals
    action: csv_stats
    input: {path: "${{ inputs.file }}", columns: [units, revenue_eur]}

  - id: regions
    action: csv_stats
    input: {path: "${{ inputs.file }}", columns: [units, revenue_eur], group_by: region}

  - id: products
    action: csv_stats
    input: {path: "${{ inputs.file }}", columns: [units, revenue_eur], group_by: product}

  - id: large
    action: csv_stats
    input:
      path: ${{ inputs.file }}
      columns: [revenue_eur]
      where: {units: ">= ${{ inputs.large_order }}"}

  - id: report
    action: template
    input:
      values:
        inputs: ${{ inputs }}
        totals: ${{ totals }}
        large: ${{ large }}
        tables: {Region: "${{ regions.groups }}", Product: "${{ products.groups }}"}
      text: |
        {% macro eur(part) %}{{ "%.2f" | format(part.columns.revenue_eur.sum) }}{% endmacro -%}
        # Sales in {{ inputs.file }}

        {{ totals.rows }} orders brought in EUR {{ eur(totals) }}.
        The {{ large.rows }} of {{ inputs.large_order }} units or more brought in EUR {{ eur(large) }}.
        {% for title, groups in tables.items() %}
        | {{ title }} | Orders | Units | EUR |
        | --- | ---: | ---: | ---: |
        {% for name, group in groups.items() -%}
        | {{ name | e | replace("|", "&#124;") | replace("\n", " ") }} | {{ group.rows }} | {{ group.columns.units.sum }} | {{ eur(group) }} |
        {% endfor %}{% endfor -%}

  - id: save
    action: write_file
    input: {path: report.md, content: "${{ report }}"}
    locks: [sales-report]

  - id: revenue
    action: query
    input:
      sql: SELECT region, sum(revenue_eur) AS EUR FROM orders GROUP BY region ORDER BY EUR DESC
      tables: {orders: "${{ inputs.file }}"}

  - id: picture
    action: chart
    input: {data: "${{ revenue }}", kind: bar, x: region, y: EUR, path: revenue.png, title: Revenue by region}
    when: inputs.chart

output: ${{ report }}

checks:
  - totals.rows > 0 && totals.columns.revenue_eur.missing == 0
  - sum(regions.groups.map(name, regions.groups[name].rows)) == totals.rows
  - action: read_file
    input: {path: report.md}
    expect: output == report
