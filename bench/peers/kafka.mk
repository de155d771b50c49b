PEERS += $(TOOLS)/kafka/libs

$(TOOLS)/kafka/libs: bench/peers/kafka.pom.xml
	rm -rf $@ $@.partial
	mvn -B -q -f $< org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies -DoutputDirectory=$@.partial
	mv $@.partial $@
