import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.StringTokenizer;
import java.util.TreeMap;
import tlc2.value.impl.BoolValue;
import tlc2.value.impl.IntValue;
import tlc2.value.impl.RecordValue;
import tlc2.value.impl.SetEnumValue;
import tlc2.value.impl.StringValue;
import tlc2.value.impl.TupleValue;
import tlc2.value.impl.Value;
import util.UniqueString;

/**
 * The operators of TraceLines.tla. A line of standard input holds a step's action, its arguments,
 * whether it was blocked, and then the name and value of each variable that differs from the last
 * line's. Values are in prefix form: i5, sText, T, F, or (n, {n or [n before the n elements of a
 * sequence, a set or a record.
 */
public final class TraceLines {
    private static final int MOST_UNSENT_REPORTS = 32;
    private static final BufferedReader input =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private static final List<Value> offers = new ArrayList<>();
    private static final StringBuilder report = new StringBuilder();
    private static final Map<UniqueString, Value> state =
            new TreeMap<>((a, b) -> a.compareTo(b));
    private static boolean accepted;
    private static boolean remarkable;
    private static int number;
    private static Value line;

    public static Value Line(Value wanted) throws IOException {
        int n = ((IntValue) wanted).val;
        if (n == number + 1) {
            finishReport();
            String text = input.readLine();
            if (text == null) {
                System.exit(1);
            }
            line = parseLine(new StringTokenizer(text, " "));
            number = n;
            StatesOfALine.forget();
        } else if (n != number) {
            throw new IllegalStateException("line " + n + " was asked for after line " + number);
        }
        return line;
    }

    public static Value Accept(Value violated) {
        accepted = true;
        Value names = violated.toSetEnum();
        if (names.size() > 0) {
            remarkable = true;
            report.append("@trace accept ").append(names).append('\n');
        }
        return BoolValue.ValTrue;
    }

    public static Value Offer(Value state) {
        offers.add(state);
        return BoolValue.ValFalse;
    }

    public static Value Object(Value action) {
        remarkable = true;
        report.append("@trace object\n");
        return BoolValue.ValFalse;
    }

    private static void finishReport() throws IOException {
        if (!accepted) {
            for (Value offer : offers) {
                report.append("@trace offer ").append(offer).append('\n');
            }
        }
        // "taken" alone means that all is well, so a report with anything to say ends otherwise.
        String ending = remarkable ? "flagged " : accepted ? "taken " : "refused ";
        report.append("@trace ").append(ending).append(number).append('\n');
        // A failure is sent at once, as TLC may not survive the lines after it.
        if (remarkable || !accepted || number % MOST_UNSENT_REPORTS == 0 || !input.ready()) {
            System.out.print(report);
            System.out.flush();
            report.setLength(0);
        }
        offers.clear();
        accepted = false;
        remarkable = false;
    }

    private static Value parseLine(StringTokenizer tokens) {
        Value[] values = {parse(tokens), parse(tokens), parse(tokens), null};
        while (tokens.hasMoreTokens()) {
            state.put(name(tokens.nextToken()), parse(tokens));
        }
        UniqueString[] variables = state.keySet().toArray(new UniqueString[0]);
        values[3] = new RecordValue(variables, state.values().toArray(new Value[0]), false);
        UniqueString[] names = {name("action"), name("args"), name("blocked"), name("state")};
        return new RecordValue(names, values, false);
    }

    private static UniqueString name(String text) {
        return UniqueString.uniqueStringOf(text);
    }

    private static Value parse(StringTokenizer tokens) {
        String token = tokens.nextToken();
        char kind = token.charAt(0);
        String rest = token.substring(1);
        if (kind == 'T' || kind == 'F') {
            return kind == 'T' ? BoolValue.ValTrue : BoolValue.ValFalse;
        } else if (kind == 's') {
            return new StringValue(rest);
        } else if (kind == 'i') {
            return IntValue.gen(Integer.parseInt(rest));
        }
        Value[] values = new Value[Integer.parseInt(rest)];
        UniqueString[] names = new UniqueString[values.length];
        for (int i = 0; i < values.length; i++) {
            if (kind == '[') {
                names[i] = name(tokens.nextToken());
            }
            values[i] = parse(tokens);
        }
        if (kind == '[') {
            return new RecordValue(names, values, false);
        }
        return kind == '{' ? new SetEnumValue(values, false) : new TupleValue(values);
    }
}
