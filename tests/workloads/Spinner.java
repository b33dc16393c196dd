/** Spends its time in hot(). */
public class Spinner {
    static volatile int total;

    static int hot(int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) sum = sum * 31 + i;
        return sum;
    }

    public static void main(String[] arguments) {
        while (true) total += hot(1000000);
    }
}
