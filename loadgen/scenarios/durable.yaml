description: One producer to one consumer at full speed, synced to disk before each confirm
size: 100
persistent: true
producers: 1
consumers: 1
warmup: 1s
stages:
  - name: steady
    duration: 6s
    rate: max
