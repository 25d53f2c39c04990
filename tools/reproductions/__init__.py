"""Reproductions of the two papers that edgeguard implements."""
