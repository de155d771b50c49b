# ActiveMQ's Java clients, each in .tools/jms/VERSION with java/ compiled for it.
JMS_CLIENTS := $(foreach version,5.7.0 5.15.16 5.19.9 6.3.3,$(TOOLS)/jms/$(version)/classes)
.SECONDARY: $(JMS_CLIENTS:classes=libs)

$(TOOLS)/jms/%/libs: bench/interop/client.pom.xml
	rm -rf $@ $@.partial
	mvn -B -q -f $< org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies -DoutputDirectory=$@.partial \
		-Dclient.version=$* -Dclient.artifact=$(if $(filter 5.7.%,$*),activemq-core,activemq-client)
	mv $@.partial $@

# Clients before 5.18 have no JMSContext, and those from 6 have the package jakarta.jms.
$(TOOLS)/jms/%/classes: $(TOOLS)/jms/%/libs $(wildcard bench/interop/java/*.java)
	rm -rf $@ $@.partial $(@D)/src
	cp -r bench/interop/java $(@D)/src
	$(if $(filter 5.7.% 5.15.%,$*),rm $(@D)/src/Contexts.java)
	$(if $(filter 6.%,$*),sed -i 's/javax\.jms/jakarta.jms/g' $(@D)/src/*.java)
	javac -J-XX:TieredStopAtLevel=1 -Xlint:all -Werror -encoding UTF-8 -cp '$</*' -d $@.partial $(@D)/src/*.java
	mv $@.partial $@
