import java.rmi.RemoteException;
import java.util.HashSet;
import java.util.Set;
import tlc2.tool.fp.FPSetConfiguration;
import tlc2.tool.fp.NoopFPSet;

/**
 * Takes the place of TLC's set of seen states, which would grow with the trace. A state holds its
 * line's number, so it cannot equal one of an earlier line, and those can be forgotten.
 */
public final class StatesOfALine extends NoopFPSet {
    private static final long serialVersionUID = 1;
    private static final Set<Long> fingerprints = new HashSet<>();

    public StatesOfALine(FPSetConfiguration configuration) throws RemoteException {
        super(configuration);
    }

    static void forget() {
        fingerprints.clear();
    }

    /** Whether it was there already. */
    @Override
    public boolean put(long fingerprint) {
        return !fingerprints.add(fingerprint);
    }

    @Override
    public boolean contains(long fingerprint) {
        return fingerprints.contains(fingerprint);
    }
}
