description: One producer to eight subscribers at full speed, counted in deliveries
destination: topic
size: 100
persistent: false
producers: 1
consumers: 8
warmup: 1s
stages:
  - name: steady
    duration: 6s
    rate: max
