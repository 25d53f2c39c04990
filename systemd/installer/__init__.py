"""The installer. It runs on the system's Python, so every module but `config_probe` uses only the standard library."""
