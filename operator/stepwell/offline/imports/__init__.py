"""Turn a cluster's Nodes, or another tool's settings, into NodeGroups."""
