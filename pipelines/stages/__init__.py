"""One module for each stage of `dvc.yaml`. Each has `run(workspace, settings)`, some with a name too."""
