version: 1
description: Four hosts on a switch, slow enough for --testbed to emulate on a laptop
nodes:
  - name: host
    count: 4
network:
  kind: star
  bandwidth: 200 Mbit/s
