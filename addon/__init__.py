"""The Home Assistant add-on's startup. Its manifest is config.yaml, at the root of the repository."""
