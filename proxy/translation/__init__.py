"""Carrying a request to a target of any format, and its answer back. Pure.

Each format's folder has the same files:

| file     | from                         | to                                          |
| -------- | ---------------------------- | ------------------------------------------- |
| `read`   | a client's request           | the neutral prompt                          |
| `write`  | the neutral prompt           | a target's body                             |
| `listen` | a target's answer            | what the neutral events leave out           |
| `speak`  | the answer's parts, in order | a client's events, or its whole body        |
| `state`  | a client's request           | the same, less what a provider cannot read  |
"""
