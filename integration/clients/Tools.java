import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import org.apache.kafka.common.utils.Exit;

/**
 * Runs the main methods of Kafka's tools in one JVM, since each start takes seconds. A line of input has a class, its
 * input in hex and its arguments, between tabs. The answer is a line with the exit status, and the output in hex.
 */
public final class Tools {
    private static final List<Runnable> HOOKS = new ArrayList<>();
    private static Integer status;

    public static void main(String[] args) throws Exception {
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream answers = System.out;
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        System.setOut(new PrintStream(output, true, StandardCharsets.UTF_8));
        Exit.setShutdownHookAdder((name, hook) -> HOOKS.add(hook));
        Exit.setExitProcedure((code, message) -> status = status == null ? code : status);
        for (String line = commands.readLine(); line != null; line = commands.readLine()) {
            String[] fields = line.split("\t");
            System.setIn(new ByteArrayInputStream(HexFormat.of().parseHex(fields[1])));
            int code = run(fields[0], Arrays.copyOfRange(fields, 2, fields.length));
            answers.println(code + " x" + HexFormat.of().formatHex(output.toByteArray()));
            output.reset();
        }
    }

    private static int run(String tool, String[] args) throws ReflectiveOperationException {
        status = null;
        try {
            Class.forName(tool).getMethod("main", String[].class).invoke(null, (Object) args);
        } catch (InvocationTargetException e) {
            e.getCause().printStackTrace();
            status = 1;
        }
        HOOKS.forEach(Runnable::run);
        HOOKS.clear();
        return status == null ? 0 : status;
    }
}
