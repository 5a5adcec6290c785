import java.io.FileInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.StringJoiner;
import tla2sany.drivers.SANY;
import tla2sany.modanalyzer.SpecObj;
import tla2sany.parser.SimpleCharStream;
import tla2sany.parser.TLAplusParserConstants;
import tla2sany.parser.TLAplusParserTokenManager;
import tla2sany.parser.TokenMgrError;
import tla2sany.semantic.FormalParamNode;
import tla2sany.semantic.ModuleNode;
import tla2sany.semantic.OpDeclNode;
import tla2sany.semantic.OpDefNode;
import tlc2.tool.impl.ModelConfig;
import tlc2.util.Vect;
import util.SimpleFilenameToStream;

/**
 * Prints what TLC's own parsers make of configs, as lines of tab-separated words. Each three
 * arguments are a config, its module, and the search path for the modules that it uses.
 */
public final class ConfigFacts {
    private static final Map<String, SpecObj> specs = new HashMap<>();

    public static void main(String[] arguments) {
        for (int i = 0; i < arguments.length; i += 3) {
            say("config");
            try {
                describe(arguments[i], arguments[i + 1], arguments[i + 2].split(":"));
                say("read");
            } catch (Exception unreadable) {
                // TLC gives the reason when it is run on the model.
            }
        }
        System.exit(0);
    }

    private static void describe(String file, String module, String[] library) throws Exception {
        ModelConfig config = new ModelConfig(file, new SimpleFilenameToStream());
        sayWhereReadingStops(file);
        config.parse();
        say("specification", config.getSpec());
        sayValues("value", config.getConstants());
        for (Object values : config.getModConstants().values()) {
            sayValues("inner-value", (Vect<?>) values);
        }
        Map<String, String> replacements = config.getOverrides();
        replacements.forEach((name, by) -> say("replacement", name, by));
        for (Object inModule : config.getModOverrides().values()) {
            ((Map<?, ?>) inModule).forEach((name, by) -> say("replacement", name, by));
        }
        sayNames("constraint", config.getConstraints(), replacements);
        sayNames("constraint", config.getActionConstraints(), replacements);
        sayNames("invariant", config.getInvariants(), replacements);
        sayNames("property", config.getProperties(), replacements);

        if (!specs.containsKey(module)) {
            specs.put(module, parse(module, library));
        }
        ModuleNode root = specs.get(module).getExternalModuleTable().getRootModule();
        for (ModuleNode used : specs.get(module).getExternalModuleTable().getModuleNodes()) {
            say("module", used.getName());
        }
        for (OpDeclNode constant : root.getConstantDecls()) {
            say("constant", constant.getName());
            say("level", constant.getName(), 0);
        }
        for (OpDefNode operator : root.getOpDefs()) {
            say("level", operator.getName(), operator.getLevel());
            say("home", operator.getName(), operator.getLocation().source());
            say("parameters", operator.getName(), parameters(operator));
        }
    }

    /** As another operator with the same signature would declare them. */
    private static String parameters(OpDefNode operator) {
        StringJoiner list = new StringJoiner(", ", "(", ")").setEmptyValue("");
        int count = 0;
        for (FormalParamNode parameter : operator.getParams()) {
            int arity = parameter.getArity();
            String own = arity == 0 ? "" : "(_" + ", _".repeat(arity - 1) + ")";
            list.add("walproofArgument" + ++count + own);
        }
        return list.toString();
    }

    private static SpecObj parse(String module, String[] library) throws Exception {
        String name = Path.of(module).getFileName().toString();
        SpecObj spec = new SpecObj(name, new SimpleFilenameToStream(library));
        SANY.frontEndMain(spec, name, new PrintStream(OutputStream.nullOutputStream()));
        return spec.getErrorLevel() == 0 ? spec : null;
    }

    /** TLC takes a character that is no part of a token for the end of the config. */
    private static void sayWhereReadingStops(String file) throws IOException {
        try (FileInputStream input = new FileInputStream(file)) {
            SimpleCharStream characters = new SimpleCharStream(input, 1, 1);
            TLAplusParserTokenManager tokens = new TLAplusParserTokenManager(characters, 2);
            while (tokens.getNextToken().kind != TLAplusParserConstants.EOF) {}
        } catch (TokenMgrError error) {
            say("stops", error.getMessage());
        }
    }

    private static void sayValues(String fact, Vect<?> assignments) {
        for (int i = 0; i < assignments.size(); i++) {
            Vect<?> line = (Vect<?>) assignments.elementAt(i);
            say(fact, line.elementAt(0), line.elementAt(line.size() - 1));
        }
    }

    /** Each with the operator that stands for it. */
    private static void sayNames(String fact, Vect<?> names, Map<String, String> replacements) {
        for (int i = 0; i < names.size(); i++) {
            String name = names.elementAt(i).toString();
            say(fact, name, replacements.getOrDefault(name, name));
        }
    }

    private static void say(Object... words) {
        StringBuilder line = new StringBuilder("@fact");
        for (Object word : words) {
            line.append('\t').append(word.toString().replaceAll("[\t\r\n]", " "));
        }
        System.out.println(line);
    }
}
