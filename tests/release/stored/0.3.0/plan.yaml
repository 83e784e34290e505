plan:
- id: count
  action: compute
  input:
    expression: 6 * 7
  save_as: fleet.n
- id: say
  action: template
  input:
    text: 答案 ${{ count }}
