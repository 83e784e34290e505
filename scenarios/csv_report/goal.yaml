# The job of job.yaml as a goal: a model chooses the calls.
goal: >-
  Work out the revenue in sales.csv for each region and for each product,
  and write the figures to report.md.
locks: [sales-report]
checks:
  - action: read_file
    input: {path: report.md}
    expect: '["north", "south", "east", "west", "coffee", "tea", "cocoa"].all(n, output.contains(n))'
