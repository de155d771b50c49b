# Every flag in "spillway serve --help" is a key here. Validate a change with
#   spillway serve --config spillway.yaml --check
# SIGHUP applies users, destinations and certificates; the rest needs a restart.

data: /var/lib/spillway
memory_limit: 256MiB
# disk_limit: 20GiB

# An address that other machines can reach, such as 0.0.0.0:7420, needs users.
listen: 127.0.0.1:7420
openwire: 127.0.0.1:61616
stomp: 127.0.0.1:61613
http: 127.0.0.1:8161
# Health, readiness and metrics, with no login.
probe: "off"

# tls_cert: /etc/spillway/cert.pem
# tls_key: /etc/spillway/key.pem

log_format: text

# users:
#   - name: shop
#     password: "what spillway passwd prints"
#     send: ["queue://orders.>"]
#     receive: ["queue://orders.>"]
#   - name: ops
#     password: "what spillway passwd prints"
#     admin: true

# destinations:
#   - name: "queue://orders.>"
#     max_deliveries: 10
#     rate_limit: 200/s
