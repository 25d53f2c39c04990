# For `edgeguard worker`. docs/guides/second-opinion.md explains the setup.
# After a change, run: edgeguard check --worker -c worker.yaml

mqtt:
  host: broker.local
  username: edgeguard-worker
  password_file: /etc/edgeguard/worker-mqtt-password

# All of this section is optional.
worker:
  # The rate limit for each broker user. A place sends about one request per second at most.
  requests_per_second: 10
  # An external captioner instead of the built-in one:
  # captioner: /opt/conette/bin/python /opt/conette/conette_captioner.py
