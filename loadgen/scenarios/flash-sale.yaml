description: A burst of orders at ten times the rate the consumers can take
size: 100
persistent: true
producers: 100
consumers: 4
consumer_rate: 80k # all four together, from start to finish
memory_limit: 64MiB # less than the backlog, which therefore spills to disk
stages:
  - name: calm
    duration: 1.5s
    rate: 20k
  - name: ramp
    duration: 500ms
    ramp_to: 800k
  - name: peak
    duration: 1s
    rate: 800k
