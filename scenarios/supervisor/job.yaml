goal: >-
  From tickets.csv, find the mean hours to close a ticket for each team, and for each priority.
  Save both in briefing.md.
checks:
  - {action: read_file, input: {path: briefing.md}, expect: "output.contains('billing')"}
budget: {tokens: 60000}
