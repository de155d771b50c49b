description: One producer to one consumer at full speed, acknowledged, not persistent
size: 100
persistent: false
producers: 1
consumers: 1
warmup: 1s
stages:
  - name: steady
    duration: 6s
    rate: max
