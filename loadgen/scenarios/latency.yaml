# For durable latency: spillway load latency --rate 10k --persistent
description: Latency at a steady rate
size: 100
persistent: false
producers: 1
consumers: 1
stages:
  - name: steady
    duration: 5s
    rate: 100k
