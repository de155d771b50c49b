PEERS += $(TOOLS)/activemq/libs

$(TOOLS)/activemq/libs: bench/peers/activemq.pom.xml bench/peers/ActiveMQPeer.java
	rm -rf $@ $@.partial
	mvn -B -q -f $< org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies -DoutputDirectory=$@.partial
	javac -Xlint:all,-classfile -Werror -cp '$@.partial/*' -d $@.partial bench/peers/ActiveMQPeer.java
	mv $@.partial $@
