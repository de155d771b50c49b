PEERS += $(TOOLS)/rabbitmq/bin/rabbitmq-server

$(TOOLS)/rabbitmq/bin/rabbitmq-server:
	micromamba create -y -q -p $(TOOLS)/rabbitmq -c conda-forge rabbitmq-server=4.2.5
