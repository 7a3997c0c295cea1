import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;

/** Leaks 200 sessions of 100,000 bytes, says "ready", and waits for its input to close. */
public class Leak {
    static class Session {
        final byte[] buffer = new byte[100_000];
        long openedAt;
        int requests;
    }

    static class Registry {
        final List<Session> neverClosed = new ArrayList<>();
    }

    static final Registry REGISTRY = new Registry();

    /** A shorter way to the first session, but one that does not keep it alive. */
    static WeakReference<Session> first;

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 200; i++) {
            REGISTRY.neverClosed.add(new Session());
        }
        first = new WeakReference<>(REGISTRY.neverClosed.get(0));
        System.out.println("ready");
        System.in.read();
    }
}
