description: Producers that each wait for one durable confirm before the next send
size: 100
persistent: true
producers: 16
await_confirm: true
consumers: 1
warmup: 1s
stages:
  - name: steady
    duration: 6s
    rate: max
