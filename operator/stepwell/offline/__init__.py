"""What works on files alone: `assess`, `plan`, `lint` and `import`.

Reads:       users' YAML and JSON, and the providers' bundled catalogues.
Changes:     nothing.
Guarantees:  bad input raises `BadInput`, which names the file and the line or field.
"""
