import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Marks a method of a {@link Case} that {@link Suite} runs. */
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
@interface Check {
    /** It calls {@link Case#restart} once, and its connections use failover. */
    boolean restarts() default false;

    /** Why it does not run on ActiveMQ, if it does not. */
    String spillwayOnly() default "";

    /** How the versions begin to which that reason applies. */
    String[] withClients() default "";
}
