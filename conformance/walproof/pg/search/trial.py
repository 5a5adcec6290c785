"""Lets the real server recover an image, and puts it through every checker."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import psycopg

from walproof.cluster import space
from walproof.cluster.node import Connection, Node, StartFailed
from walproof.cluster.settings import Settings
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.case import Case, key
from walproof.pg.checkers import (
    catalog,
    checksums,
    commits,
    indexes,
    rows,
    slots,
    verify,
    visibility,
    writes,
    xids,
)
from walproof.pg.checkers.catalog import Database, Databases, Relation
from walproof.pg.checkers.replay import Replay
from walproof.pg.finding import AFTER_A_RESTART, INVALID_PAGE, Crash, Finding, Probe, is_no_evidence
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.search import recovery
from walproof.pg.search.reference import Reference

# One crash point in so many gets writes to most of its rows.
_THOROUGH = 16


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
    # Of a live server's database postgres, by table.
    rows: "dict[str, rows.Digest]" = field(default_factory=dict)


def judge(harness: Harness, case: Case, image: Image, reference: Image | None) -> Judgement:
    """With every check, whatever other images have shown."""
    with Trials(harness, set()) as trials:
        return trials.judge(case, image, reference)


class Trials(contextlib.ExitStack):
    """Judges images of one crash point, and repeats no check on the very same bytes.

    `sound_indexes` may be shared with other points.
    """

    def __init__(self, harness: Harness, sound_indexes: set[object]) -> None:
        super().__init__()
        self.harness, self.sound_indexes = harness, sound_indexes
        # What recovery has left of the images that passed, with the present reference.
        self.sound_states: list[object] = []
        self._reference: Reference | None = None

    def judge(self, case: Case, image: Image, reference: Image | None) -> Judgement:
        if reference and not (self._reference and self._reference.is_of(reference)):
            self.close()
            self.sound_states.clear()
            self._reference = self.enter_context(Reference(self.harness, reference, case.settings))
        with recovery.node_for(self.harness, "recovered", reference or image) as node:
            node.install(image)
            return Trial(self, case, image, node, self._reference).run()


class Trial:
    """Recovery, the checks, and a clean restart, which loses any repair that was only in memory."""

    def __init__(
        self, earlier: Trials, case: Case, image: Image, node: Node, reference: Reference | None
    ) -> None:
        self._earlier, self._harness, self._case, self._image = (
            earlier,
            earlier.harness,
            case,
            image,
        )
        self._node, self._reference = node, reference
        self._judgement = Judgement()
        # Each with how far the server had come. A page that differs says the least, so comes last.
        self._found: list[tuple[Finding, str | None]] = []
        self._page_findings: list[Finding] = []
        self._when: str | None = None
        self._recovered_with: Settings = {}
        # The LSN at which recovery ended, if more WAL followed.
        self._stopped_at: str | None = None
        # Digests of the files that recovery has left, and of the rows in them.
        self._files: Mapping[str, bytes] = {}
        self._rows: dict[str, dict[int, rows.Digest]] = {}
        control = bytes(image.files.get(layout.CONTROL_FILE, b"")).ljust(512, b"\0")
        self._redo = layout.checkpoint_and_redo(control)[1]
        self._recovers = layout.state(control) != layout.SHUT_DOWN
        self._harmed = set(map(key, filter(None, map(layout.first_page, case.harmed))))
        # By database: the paths of its logged relations, and its tables' rows after the writes.
        self._in_use: dict[int, set[str] | int] = {}
        self._written: dict[str, tuple[list[Relation], dict[int, rows.Digest]]] = {}

    @property
    def _nodes(self) -> list[Node]:
        return [self._node, self._reference.node] if self._reference else [self._node]

    def run(self) -> Judgement:
        try:
            self._check()
        except StartFailed as error:
            self._add([Finding.of_error(str(error))])
        except psycopg.Error as error:
            if is_no_evidence(error):
                raise NoVerdict(f"the recovered server could not be checked: {error}") from error
            crashed = next((node for node in self._nodes if node.crashed()), None)
            self._add([Finding.of_error(crashed.last_words() if crashed else _words(error))])
        self._when = self._when and "and finds the damage"
        self._add(self._page_findings)
        if self._found:
            self._blame_the_machine_if_short()
        reference = self._reference.image if self._reference else None
        of_replay = self._reference.node.settings if self._reference else {}
        settings = self._recovered_with or self._node.settings, of_replay
        crash = Crash(self._image, self._case, reference, self._node.log(), None, *settings)
        findings = [replace(found, crash=replace(crash, when=when)) for found, when in self._found]
        return replace(self._judgement, findings=findings)

    def _add(self, findings: list[Finding]) -> None:
        self._found += [(finding, self._when) for finding in findings]

    def _check(self) -> None:
        node = self._node
        settings = self._recover()
        self._recovered_with = node.settings
        self._when = "and finds the damage"
        end = layout.checkpoint_and_redo((node.data / layout.CONTROL_FILE).read_bytes())[1]
        self._judgement.replayed = range(self._redo, end if self._recovers else self._redo)
        self._files = recovery.files_of(node)
        state = self._image.point, settings, self._files
        if state not in self._earlier.sound_states:
            self._check_recovered(settings, end)
            if not self._found and not self._page_findings:
                self._earlier.sound_states.append(state)

    def _check_recovered(self, settings: Settings, end: int) -> None:
        node, case = self._node, self._case
        replay, maps = self._replay(), visibility.Maps(node.data, self._files, case)
        databases = Databases(node)
        connection = databases["postgres"].connection
        self._add(commits.in_tables(connection, case, self._image.point))
        self._add(commits.in_wal(case, end) or commits.as_seen(connection, case))
        self._add(commits.of_sequence(connection, case))
        self._add(replay.of_cluster(connection) if replay else [])
        # Any further difference would only follow from these.
        if self._found:
            return
        names = self._databases(connection, replay)
        for name in names.values():
            self._read(databases[name], replay, maps)
        if case.origin != "live" and not self._found:
            connection.execute(xids.COMMIT_SOME)
            for name, before in self._rows.items():
                self._add(xids.check(databases[name], before))
        if case.origin == "crash":
            self._add(slots.check(databases, node.data))
        # They hold locks that a script or a write would wait for.
        prepared = catalog.commit_prepared(databases)
        if case.verify:
            other = self._reference if replay and case.origin == "crash" else None
            scripted = other.for_scripts if other else None
            self._add(verify.check(self._harness.box, node, scripted, case.verify))
        for oid, name in names.items():
            if prepared or case.verify:
                databases[name].forget_relations()
                self._rows.pop(name, None)
            self._use(oid, databases[name])
        node.shut_down()
        self._when = AFTER_A_RESTART
        self._start(node, settings)
        for name, (tables, before) in self._written.items():
            self._read_again(Database(node, name), tables, before)
        node.shut_down()
        if case.checksums and checksums.check(node, self._in_use, case.block_size):
            self._look_into_the_rest(settings)
            self._add(checksums.check(node, self._in_use, case.block_size))

    def _look_into_the_rest(self, settings: Settings) -> None:
        """A database that is otherwise untouched may have a dropped file whose removal was lost."""
        self._start(self._node, settings)
        databases = Databases(self._node)
        for oid, name in catalog.databases(databases["postgres"].connection).items():
            if isinstance(self._in_use.get(oid), int):
                catalog.allow_connections(self._node, name)
                self._in_use[oid] = databases[name].logged_paths()
        self._node.shut_down()

    # ---- Recovery ----

    def _recover(self) -> Settings:
        """Gives the settings under which it did."""
        case, node = self._case, self._node
        if case.target:
            start = functools.partial(self._start, node)
            settings, self._stopped_at = recovery.to_target(node, case, self._image, start)
            return settings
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
        fsync = {"fsync": "on"} if self._case.syncs and not node.starts else {}
        larger = self._reference.image if self._reference else self._image
        recovery.start(self._harness, node, {**fsync, **settings}, larger)
        return settings

    def _replay(self) -> Replay | None:
        if not self._reference:
            return None
        try:
            self._reference.replay(self._stopped_at)
        except StartFailed as error:
            cause = f"a replay of the WAL from the start fails: {error}"
            self._add([Finding.of_error(cause, Probe(compared=True))])
            return None
        self._harness.rmgrs.load(self._reference.image, self._case.settings)
        return Replay(self._harness.rmgrs, self._case, self._node, self._files, self._reference)

    def _databases(self, connection: Connection, replay: Replay | None) -> dict[int, str]:
        """Those to look into. The files of the others are as in the base cluster."""
        every = catalog.databases(connection)
        homes = connection.execute("SELECT oid, dattablespace FROM pg_database")
        self._in_use = {oid: tablespace for oid, tablespace in homes if oid in every}
        changed = {int(each.split("/")[1]) for each in (*self._case.touched, *self._harmed)}
        changed |= replay.changed_databases() if replay else set()
        names = {oid: name for oid, name in every.items() if oid in changed or name == "postgres"}
        closed = connection.execute("SELECT datname FROM pg_database WHERE NOT datallowconn")
        for name in {name for (name,) in closed} & {*names.values()}:
            for node in self._nodes if replay else [self._node]:
                catalog.allow_connections(node, name)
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

    def _read(self, database: Database, replay: Replay | None, maps: visibility.Maps) -> None:
        with self._collecting() as found:
            if replay:
                self._page_findings += replay.of_pages(database)
            tables, case = self._touched(database), self._case
            self._page_findings += maps.of(database)
            sums = self._rows[database.name] = rows.digests(database, tables, found)
            if case.origin == "live" and database.name == "postgres":
                self._judgement.rows = rows.by_name(database, sums)
            found += replay.of_rows(database, tables, sums) if replay and not found else []
            for table in tables:
                count = sums.get(table.oid, "")[:1]
                reset = table.persistence == "u" and (
                    self._recovers or self._case.origin == "promoted"
                )
                if reset and isinstance(count, tuple) and count[0]:
                    cause = f"{database.named(table)} still has rows after recovery"
                    probe = Probe(database.name, rows.query(table), ("0|0",))
                    found.append(Finding("RecoveredIsPrefix", cause, probe=probe))
                if self._case.origin == "live" and table.kind == "r" and table.oid in sums:
                    own = [] if table.is_catalog else rows.samples(database, table)
                    self._judgement.samples[database.named(table)] = own

    def _use(self, oid: int, database: Database) -> None:
        with self._collecting() as found:
            touched = self._touched(database)
            plain = indexes.plain_definitions(database)
            states = {
                each.oid: self._state_of(database, each, plain[each.oid])
                for each in touched
                if each.oid in plain
            }
            known = self._earlier.sound_indexes
            bad = indexes.check(database, (r for r in touched if states.get(r.oid) not in known))
            known.update(state for index, state in states.items() if state and index not in bad)
            found += bad.values()
            broken = {database.relations[index].table for index in bad}
            sound = [each for each in touched if each.oid not in broken]
            found += writes.check(database, sound, self._case.samples, self._effort(database))
            own = [each for each in touched if not each.is_catalog and each.kind != "t"]
            self._written[database.name] = own, rows.digests(database, own, found)
            self._in_use[oid] = database.logged_paths()

    def _effort(self, database: Database) -> Callable[[Relation], writes.Effort]:
        case = self._case
        half_done = [each for each in database.relations.values() if each.key in case.exercised]
        chosen = database.with_their_parts(half_done) if half_done else []
        is_thorough = case.origin == "promoted" or self._image.point % _THOROUGH == 1
        usual = writes.THOROUGH if is_thorough else writes.BRIEF
        return lambda table: writes.HEAVY if table in chosen else usual

    def _state_of(self, database: Database, index: Relation, definition: str) -> object | None:
        """All that the check of an index depends on: its bytes, its table's, and the rows seen."""
        table = database.relations[index.table]
        if (seen := self._rows.get(database.name, {}).get(table.oid)) is None:
            return None
        toast = database.relations.get(table.toast)
        paths = [each.path for each in (index, table, toast) if each]
        # A relation of several segments is checked every time.
        if any(f"{path}.1" in self._files for path in paths):
            return None
        files = (self._files.get(path + fork) for path in paths for fork in ("", "_vm"))
        return index, definition, seen, indexes.addresses(database, table), *files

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
        if short := next((n for n in self._nodes if n.lacked_resources()), None):
            raise NoVerdict(f"the machine ran short during a recovery:\n{short.last_words()}")
        # A full disk can stop a server, but it cannot tear a page or change a row.
        if first.property == "RecoverySucceeds":
            failed = f"a recovery failed:\n{first.cause}"
            space.blame_if_short(self._node.folder.parent, failed)
            log = self._node.log()
            if not self._when and not (log.endswith("\n") if log else self._node.crashed()):
                raise NoVerdict(f"the server's log is cut short, as by a full disk, and {failed}")


def _words(error: psycopg.Error) -> str:
    """Without the socket's path."""
    said = str(error)
    return said[said.index("FATAL:") :] if "FATAL:" in said else f"ERROR:  {said}"
