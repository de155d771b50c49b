# What the application needs on top of WildFly's standalone.xml.
wildfly-configuration:
  subsystem:
    resource-adapters:
      resource-adapter:
        activemq.rar:
          archive: activemq.rar
          transaction-support: LocalTransaction # Spillway has no XA
          config-properties:
            ServerUrl:
              value: ${broker.url:tcp://127.0.0.1:61616}
          connection-definitions:
            factory:
              class-name: org.apache.activemq.ra.ActiveMQManagedConnectionFactory
              jndi-name: java:/jms/ConnectionFactory
          admin-objects:
            bookings:
              class-name: org.apache.activemq.command.ActiveMQQueue
              jndi-name: java:/jms/queue/bookings
              config-properties:
                PhysicalName:
                  value: bookings
            sold:
              class-name: org.apache.activemq.command.ActiveMQTopic
              jndi-name: java:/jms/topic/sold
              config-properties:
                PhysicalName:
                  value: sold
    ejb3:
      default-resource-adapter-name: activemq.rar
      default-mdb-instance-pool: mdb-strict-max-pool
    ee:
      global-modules:
        - name: jakarta.jms.api # which otherwise comes only with WildFly's own broker
