import java.io.OutputStream;
import java.security.MessageDigest;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.zip.GZIPOutputStream;

/** What a web service does, for ever: collections, formatting, hashing and compression. */
public class Service {
    static String render(Map<String, Double> orders) {
        return orders.entrySet().stream()
                .map(o -> String.format("<li>%s: %.2f</li>", o.getKey(), o.getValue()))
                .collect(Collectors.joining());
    }

    static void serve(int round) throws Exception {
        Map<String, Double> orders = new TreeMap<>();
        for (int i = 0; i < 300; i++) orders.put("item " + (i ^ round), i / 7.0);
        byte[] page = render(orders).getBytes();
        try (OutputStream out = new GZIPOutputStream(OutputStream.nullOutputStream())) {
            out.write(page);
            out.write(MessageDigest.getInstance("SHA-256").digest(page));
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int round = 0; ; round++) serve(round % 1000);
    }
}
