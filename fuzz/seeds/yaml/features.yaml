%TAG !e! tag:example.org,2027:
---
a: &x {b: [no, True, ~, 1.10, '1.10', 0x1f, 0o7, -1e3]}
c: *x
? d
: !!str 7
e: !function a.b
f: !e!g ["\u00e9\n"]
h: |+
  kept
i: >-
  folded
  text
---
