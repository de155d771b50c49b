PEERS += $(TOOLS)/redis/bin/redis-server

$(TOOLS)/redis/bin/redis-server:
	micromamba create -y -q -p $(TOOLS)/redis -c conda-forge redis-server=8.8.0
