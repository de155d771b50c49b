version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        ringbuf:
          files: ["**/ringbuf/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        codec:
          files: ["**/codec/**", "!$test"]
          list-mode: lax
          allow: [github.com/spillway-mq/spillway/codec]
          deny:
            - pkg: github.com/spillway-mq/spillway
              desc: codec is at the bottom of the imports
        engine:
          files: ["**/engine/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/spillway-mq/spillway/codec
            - github.com/spillway-mq/spillway/engine
            - github.com/spillway-mq/spillway/ringbuf
          deny:
            - pkg: github.com/spillway-mq/spillway
              desc: the engine knows no socket and no client
        netio:
          files: ["**/netio/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/spillway-mq/spillway/codec
            - github.com/spillway-mq/spillway/engine
            - github.com/spillway-mq/spillway/internal/jsonline
            - github.com/spillway-mq/spillway/netio
          deny:
            - pkg: github.com/spillway-mq/spillway
              desc: netio calls only the engine
        client:
          files: ["**/client/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/spillway-mq/spillway/client
            - github.com/spillway-mq/spillway/codec
            - github.com/spillway-mq/spillway/internal
          deny:
            - pkg: github.com/spillway-mq/spillway
              desc: a program that only connects must not link the broker
        loadgen:
          files: ["**/loadgen/*.go", "**/results/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/spillway-mq/spillway/client
            - github.com/spillway-mq/spillway/internal
            - github.com/spillway-mq/spillway/loadgen
            - github.com/spillway-mq/spillway/results
          deny:
            - pkg: github.com/spillway-mq/spillway
              desc: only a driver may link the broker
        gnet:
          files: ["!**/netio/*.go"]
          deny:
            - pkg: github.com/panjf2000/gnet
              desc: only netio runs event loops
        peers:
          files: ["!**/loadgen/driver/**", "!**/bench/peers/**"]
          deny:
            - pkg: github.com/nats-io
              desc: only a driver may link another broker's client
            - pkg: github.com/rabbitmq
              desc: only a driver may link another broker's client
            - pkg: github.com/redis
              desc: only a driver may link another broker's client
            - pkg: github.com/twmb/franz-go
              desc: only a driver may link another broker's client
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
