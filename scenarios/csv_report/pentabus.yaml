# Jobs in this folder can use only these tools, and only on this folder's files.
toolbox:
  workspace: .
  allow: [query, csv_stats, chart, compute, template, read_file, write_file, ask]
