"""What works on manifests alone: `assess`, `plan`, `lint`, `import`, and the input of `simulate`.

Reads:       users' YAML and JSON, or the objects that `cli` has read from a cluster, and the
             providers' bundled catalogues.
Changes:     nothing.
Guarantees:  bad input raises `BadInput`, which names the file and the line or field.
"""
