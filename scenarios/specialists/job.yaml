plan:
  - {id: code, action: read_file, input: {path: change.diff}}
  - {id: safe, action: security, input: {goal: "Review this:\n${{ code }}"}}
  - {id: fast, action: speed, input: {goal: "Review this:\n${{ code }}"}}
  - id: merged
    action: editor
    input: {goal: "Merge these.\nSecurity: ${{ safe }}\nSpeed: ${{ fast }}"}
