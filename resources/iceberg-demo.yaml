# Sample changes into Iceberg tables in a folder, with no server. `make demo-lake` runs it.
# It needs a binary that was built with the tag iceberg.
input:
  file_changes:
    path: resources/changes.jsonl
    name: demo
output:
  changelog_iceberg:
    catalog: sqlite:${DEMO_LAKE:demo-lake}/catalog.db
    warehouse: ${DEMO_LAKE:demo-lake}
http:
  enabled: false
logger:
  level: warn
