import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.StringTokenizer;
import tlc2.value.impl.BoolValue;
import tlc2.value.impl.IntValue;
import tlc2.value.impl.RecordValue;
import tlc2.value.impl.SetEnumValue;
import tlc2.value.impl.StringValue;
import tlc2.value.impl.TupleValue;
import tlc2.value.impl.Value;
import util.UniqueString;

/**
 * The operators of TraceLines.tla. Each line of standard input is one value in prefix form: i5,
 * sText, T, F, or (n, {n or [n before the n elements of a sequence, a set or a record.
 */
public final class TraceLines {
    private static final BufferedReader input =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private static final List<Value> offers = new ArrayList<>();
    private static final StringBuilder report = new StringBuilder();
    private static boolean accepted;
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
            line = parse(new StringTokenizer(text));
            number = n;
        } else if (n != number) {
            throw new IllegalStateException("line " + n + " was asked for after line " + number);
        }
        return line;
    }

    public static Value Accept(Value violated) {
        accepted = true;
        report.append("@trace accept ").append(violated.toSetEnum()).append('\n');
        return BoolValue.ValTrue;
    }

    public static Value Offer(Value state) {
        offers.add(state);
        return BoolValue.ValFalse;
    }

    public static Value Object(Value action) {
        report.append("@trace object\n");
        return BoolValue.ValFalse;
    }

    private static void finishReport() {
        if (!accepted) {
            for (Value offer : offers) {
                report.append("@trace offer ").append(offer).append('\n');
            }
        }
        System.out.print(report.append("@trace done ").append(number).append('\n'));
        System.out.flush();
        report.setLength(0);
        offers.clear();
        accepted = false;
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
                names[i] = UniqueString.uniqueStringOf(tokens.nextToken());
            }
            values[i] = parse(tokens);
        }
        if (kind == '[') {
            return new RecordValue(names, values, false);
        }
        return kind == '{' ? new SetEnumValue(values, false) : new TupleValue(values);
    }
}
