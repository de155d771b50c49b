description: Fill a queue far beyond the broker's memory with no consumer, then drain it
size: 1000
messages: 5M # 5 GB, which needs that much free disk
persistent: true
producers: 1
consumers: 1
consume_after_sending: true
memory_limit: 128MiB
stages:
  - name: fill
    duration: 5m # at most: it ends once all the messages are sent
    rate: max
