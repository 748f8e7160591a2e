import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Runs one mqadmin command for each line of input, and ends the output of each with a line holding a form feed. */
public final class Shell {
    public static void main(String[] args) throws Exception {
        System.setErr(System.out);
        var stdin = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = stdin.readLine()) != null; ) {
            String[] words = line.split("\t");
            if (words[0].equals("setProperty")) {
                System.setProperty(words[1], words[2]);
            } else {
                MQAdminStartup.main(words);
            }
            System.out.println("\f");
        }
        System.exit(0);
    }
}
