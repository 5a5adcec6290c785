"""The `check` job: runs TLC on the models and compares outcomes with the manifests."""
