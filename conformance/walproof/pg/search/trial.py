"""Lets the real server recover an image, and puts it through every checker."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import psycopg
from psycopg import sql

from walproof.cluster import space
from walproof.cluster.node import Connection, Node, StartFailed
from walproof.cluster.sandbox import PATIENCE_SECONDS
from walproof.cluster.settings import Settings
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.case import Case, key
from walproof.pg.checkers import catalog, checksums, commits, indexes, rows, verify, writes
from walproof.pg.checkers.catalog import Database, Databases, Relation
from walproof.pg.checkers.replay import Replay
from walproof.pg.finding import INVALID_PAGE, Crash, Finding, is_no_evidence
from walproof.pg.harness import Harness
from walproof.pg.io import layout

# Nothing but the checkers is to change a page, or to reach out of the sandbox.
_QUIET = {
    "autovacuum": "off",
    "max_logical_replication_workers": "0",
    "restart_after_crash": "off",
    "synchronous_standby_names": "",
}
_PROMOTING = {"restore_command": "false", "hot_standby": "off"}

_REPLAYING = {**_QUIET, **_PROMOTING, "fsync": "off"}
_LARGEST_IN_MEMORY = 100 << 20
_BYTES_PER_SECOND_OF_PATIENCE = 1 << 18


@dataclass
class Judgement:
    # The gravest first.
    findings: list[Finding] = field(default_factory=list)
    # The server's words, if it refused the other settings and then recovered with its own.
    refusal: str | None = None
    # The LSNs that recovery replayed.
    replayed: range = range(0)
    # For Case.samples.
    samples: dict[str, list[str]] = field(default_factory=dict)


def judge(harness: Harness, case: Case, image: Image, reference: Image | None) -> Judgement:
    fast = (reference or image).size < _LARGEST_IN_MEMORY
    with Node(harness.box, harness.installed, "recovered", fast) as node:
        node.install(image)
        with Node(harness.box, harness.installed, "reference", fast) as other:
            if reference:
                other.install(reference)
            return Trial(harness, case, image, reference, node, other).run()


class Trial:
    """Recovery, the checks, and a clean restart, which loses any repair that was only in memory."""

    def __init__(
        self,
        harness: Harness,
        case: Case,
        image: Image,
        reference: Image | None,
        node: Node,
        other: Node,
    ) -> None:
        self._harness, self._case, self._image, self._reference = harness, case, image, reference
        self._node, self._other = node, other
        self._judgement = Judgement()
        # Each with how far the server had come. A page that differs says the least, so comes last.
        self._found: list[tuple[Finding, str | None]] = []
        self._page_findings: list[Finding] = []
        self._when: str | None = None
        self._patience = (
            PATIENCE_SECONDS + (reference or image).size / _BYTES_PER_SECOND_OF_PATIENCE
        )
        control = bytes(image.files.get(layout.CONTROL_FILE, b"")).ljust(512, b"\0")
        self._redo = layout.checkpoint_and_redo(control)[1]
        self._recovers = layout.state(control) != layout.SHUT_DOWN
        self._harmed = set(map(key, filter(None, map(layout.first_page, case.harmed))))
        # By database: the paths of its logged relations, and its tables' rows after the writes.
        self._in_use: dict[int, set[str] | None] = {}
        self._written: dict[str, tuple[list[Relation], dict[int, rows.Digest]]] = {}

    def run(self) -> Judgement:
        try:
            self._check()
        except StartFailed as error:
            self._add([Finding.of_error(str(error))])
        except psycopg.Error as error:
            if is_no_evidence(error):
                raise NoVerdict(f"the recovered server could not be checked: {error}") from error
            crashed = next((node for node in (self._node, self._other) if node.crashed()), None)
            self._add([Finding.of_error(crashed.last_words() if crashed else _words(error))])
        self._when = self._when and "and finds the damage"
        self._add(self._page_findings)
        if self._found:
            self._blame_the_machine_if_short()
        crash = Crash(self._image, self._case, self._reference, self._node.log(), None)
        findings = [replace(found, crash=replace(crash, when=when)) for found, when in self._found]
        return replace(self._judgement, findings=findings)

    def _add(self, findings: list[Finding]) -> None:
        self._found += [(finding, self._when) for finding in findings]

    def _check(self) -> None:
        node, case = self._node, self._case
        settings = self._recover()
        self._when = "and finds the damage"
        end = layout.checkpoint_and_redo((node.data / layout.CONTROL_FILE).read_bytes())[1]
        self._judgement.replayed = range(self._redo, end if self._recovers else self._redo)
        replay = self._replay()
        databases = Databases(node)
        connection = databases["postgres"].connection
        self._add(commits.in_tables(connection, case, self._image.point))
        self._add(commits.in_wal(case, end))
        self._add(replay.of_cluster(connection) if replay else [])
        # Any further difference would only follow from these.
        if self._found:
            return
        names = self._databases(connection, replay)
        for name in names.values():
            self._read(databases[name], replay)
        # They hold locks that a script or a write would wait for.
        prepared = _commit_prepared(databases)
        if case.verify:
            other = self._other if replay and case.origin == "crash" else None
            if other:
                _commit_prepared(Databases(other))
            self._add(verify.check(self._harness.box, node, other, case.verify))
        self._other.halt()
        for oid, name in names.items():
            if prepared or case.verify:
                databases[name].forget_relations()
            self._use(oid, databases[name])
        node.shut_down()
        self._when = "after a clean restart"
        self._start(node, settings)
        for name, (tables, before) in self._written.items():
            self._read_again(Database(node, name), tables, before)
        node.shut_down()
        if case.checksums:
            self._add(checksums.check(node, self._in_use, case.block_size))

    # ---- Recovery ----

    def _recover(self) -> Settings:
        """Gives the settings under which it did."""
        case, node = self._case, self._node
        if case.other_settings is not None:
            try:
                return self._start(node, case.other_settings)
            except StartFailed as error:
                # A refusal is fine, if the server then recovers under its own settings.
                if not node.refused() or INVALID_PAGE.search(str(error)):
                    raise
                self._judgement.refusal = str(error)
        return self._start(node, case.settings)

    def _start(self, node: Node, settings: Settings) -> Settings:
        promoting = _PROMOTING if (node.data / "recovery.signal").exists() else {}
        # No power loss follows, so syncing only takes time.
        fsync = {"fsync": "on" if self._case.syncs and not node.starts else "off"}
        # Version 17 brought triggers that fire on login.
        triggers = {"event_triggers": "off"} if node.installation.major >= 17 else {}
        given = {**fsync, **settings, **_QUIET, **promoting, **triggers}
        node.start(given, self._harness.environment, self._patience)
        return settings

    def _replay(self) -> Replay | None:
        if not self._reference:
            return None
        try:
            self._start(self._other, {**self._case.settings, **_REPLAYING})
        except StartFailed as error:
            self._add([Finding.of_error(f"a replay of the WAL from the start fails: {error}")])
            return None
        self._harness.rmgrs.load(self._reference, self._case.settings)
        return Replay(self._harness.rmgrs, self._case, self._node, self._other)

    def _databases(self, connection: Connection, replay: Replay | None) -> dict[int, str]:
        """Those to look into. The files of the others are as in the base cluster."""
        every = catalog.databases(connection)
        self._in_use = dict.fromkeys(every)
        changed = {int(each.split("/")[1]) for each in (*self._case.touched, *self._harmed)}
        changed |= replay.changed_databases() if replay else set()
        names = {oid: name for oid, name in every.items() if oid in changed or name == "postgres"}
        closed = connection.execute("SELECT datname FROM pg_database WHERE NOT datallowconn")
        for name in {name for (name,) in closed} & {*names.values()}:
            opening = sql.SQL("ALTER DATABASE {} ALLOW_CONNECTIONS true").format(
                sql.Identifier(name)
            )
            for node in (self._node, self._other) if replay else (self._node,):
                with node.connect() as own:
                    own.execute(opening)
        return names

    def _touched(self, database: Database) -> list[Relation]:
        """With their parts. A catalog that only got hints, or was copied, is left to the pages."""
        touched = self._case.touched

        def is_touched(relation: Relation) -> bool:
            if relation.is_catalog:
                return bool(touched.get(relation.key)) or relation.key in self._harmed
            # A failure that was saved without the list has all its own tables checked.
            return relation.key in touched or not touched

        return database.with_their_parts(filter(is_touched, database.relations.values()))

    # ---- The checks of one database ----

    def _read(self, database: Database, replay: Replay | None) -> None:
        with self._collecting() as found:
            if replay:
                self._page_findings += replay.of_pages(database)
            tables = self._touched(database)
            sums = rows.digests(database, tables, found)
            found += replay.of_rows(database, tables, sums) if replay and not found else []
            for table in tables:
                count = sums.get(table.oid, "")[:1]
                reset = table.persistence == "u" and (
                    self._recovers or self._case.origin == "promoted"
                )
                if reset and isinstance(count, tuple) and count[0]:
                    cause = f"{database.named(table)} still has rows after recovery"
                    found.append(Finding("RecoveredIsPrefix", cause))
                if self._case.origin == "live" and table.kind == "r" and table.oid in sums:
                    own = [] if table.is_catalog else rows.samples(database, table)
                    self._judgement.samples[database.named(table)] = own

    def _use(self, oid: int, database: Database) -> None:
        with self._collecting() as found:
            touched = self._touched(database)
            bad = indexes.check(database, touched)
            found += bad.values()
            broken = {database.relations[index].table for index in bad}
            sound = [each for each in touched if each.oid not in broken]
            found += writes.check(database, sound, self._case.samples)
            own = [each for each in touched if not each.is_catalog and each.kind != "t"]
            self._written[database.name] = own, rows.digests(database, own, found)
            self._in_use[oid] = {
                r.path for r in database.relations.values() if r.persistence == "p"
            }

    def _read_again(
        self, database: Database, tables: list[Relation], before: dict[int, rows.Digest]
    ) -> None:
        with self._collecting() as found:
            after = rows.digests(database, tables, found)
            for table in tables:
                now, then = after.get(table.oid), before.get(table.oid)
                if now != then and not found:
                    was, has = rows.described(then, None), rows.described(now, then)
                    cause = f"{database.named(table)} gave {was} before the restart, and now {has}"
                    found.append(Finding("RecoveredIsPrefix", cause))

    @contextlib.contextmanager
    def _collecting(self) -> Iterator[list[Finding]]:
        """They count even if a later error ends the trial."""
        found: list[Finding] = []
        try:
            yield found
        finally:
            self._add(found)

    def _blame_the_machine_if_short(self) -> None:
        first = self._found[0][0]
        if short := next((n for n in (self._node, self._other) if n.lacked_resources()), None):
            raise NoVerdict(f"the machine ran short during a recovery:\n{short.last_words()}")
        # A full disk can stop a server, but it cannot tear a page or change a row.
        if first.property == "RecoverySucceeds":
            failed = f"a recovery failed:\n{first.cause}"
            space.blame_if_short(self._node.folder.parent, failed)
            log = self._node.log()
            if not self._when and not (log.endswith("\n") if log else self._node.crashed()):
                raise NoVerdict(f"the server's log is cut short, as by a full disk, and {failed}")


def _commit_prepared(databases: Databases) -> int:
    asked = "SELECT database, gid FROM pg_prepared_xacts"
    prepared = databases["postgres"].connection.execute(asked).fetchall()
    for name, gid in prepared:
        databases[name].connection.execute(sql.SQL("COMMIT PREPARED {}").format(gid))
    return len(prepared)


def _words(error: psycopg.Error) -> str:
    """Without the socket's path."""
    said = str(error)
    return said[said.index("FATAL:") :] if "FATAL:" in said else f"ERROR:  {said}"
