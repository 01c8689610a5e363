"""The command line: each command's options, and what it prints. `main.py` lists the commands.

Commands import what they need when they run, so each starts quickly. `import_live`, `plan_live` and
`live_manifests` are imported that way too. They join a live cluster to `offline`, which takes
only manifests.
"""
