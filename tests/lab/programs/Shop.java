import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A contended monitor, frequent collections, or a healthy executor: Shop monitor|gc|executor sick|well */
public class Shop {
  static final Object catalog = new Object();
  static volatile Object garbage;

  interface Job {
    void run() throws Exception;
  }

  static void repeat(String name, Job job) {
    new Thread(() -> {
      try {
        while (true) job.run();
      } catch (Exception cause) {
        throw new RuntimeException(cause);
      }
    }, name).start();
  }

  public static void main(String[] arguments) throws Exception {
    boolean isSick = arguments[1].equals("sick");
    switch (arguments[0]) {
      case "monitor" -> {
        repeat("indexer", () -> {
          synchronized (isSick ? catalog : new Object()) {
            Thread.sleep(300);
          }
          Thread.sleep(30);
        });
        for (int number = 0; number < 4; number++) {
          repeat("clerk-" + number, () -> {
            synchronized (catalog) {
              garbage = null;
            }
            Thread.sleep(50);
          });
        }
      }
      case "gc" -> {
        Object[] kept = new Object[400_000];
        for (int place = 0; place < kept.length; place++) kept[place] = new int[2];
        repeat("clerk-0", () -> {
          garbage = new Object[] {kept, new byte[20]};
          if (isSick) System.gc();
          Thread.sleep(50);
        });
      }
      default -> {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        for (int count = 0; count < 8; count++) pool.submit(() -> garbage = null).get();
        repeat("submitter", () -> {
          pool.submit(() -> garbage = null).get();
          Thread.sleep(50);
        });
      }
    }
    System.out.println("ready");
  }
}
