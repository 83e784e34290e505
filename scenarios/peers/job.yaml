plan:
  - id: sales
    action: negotiator
    input: {goal: "Agree on a launch day. You can do Monday or Thursday. Propose first."}
  - id: support
    action: negotiator
    input: {goal: "Agree on a launch day. You can do Thursday or Friday. Wait for a proposal."}
output: ${{ vars.day }}
checks:
  - output == "Thursday"
