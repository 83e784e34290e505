goal: A test fails. Fix the code, and leave the tests as they are.
locks: [repository]
judge: false
checks:
  - {action: bash, input: {command: python -m pytest -q}, expect: output.exit_code == 0}
