description: Does the least that a flow can, so that the profile's share is the most.
steps:
  - source: file
  - sink: copied
