"""Narrates traces/TraceIo.tla, whose lines hold events rather than states."""

from walproof.timeline.narrate import Line, State


def page_name(page: str) -> str:
    database, relation, fork, block, *space = page.split("-")
    top = f"pg_tblspc/{space[0]}/PG_*" if space else "base"
    folder = "global" if database == "0" else f"{top}/{database}"
    return f"block {block} of {folder}/{relation}{'' if fork == 'main' else f'_{fork}'}"


def lsn_text(lsn: int) -> str:
    return f"0/{lsn:X}"


def describe(action: str, _before: State, event: State) -> Line | None:
    name, lsn = event["name"], lsn_text(event["lsn"])
    match action:
        case "WriteWal":
            images = len(event["images"])
            note = f"page images and init records: {images}" if images else ""
            return Line("server", f"writes WAL up to {lsn}", note)
        case "RemoveWal":
            return Line("server", f"gives up the WAL before {lsn}")
        case "WritePage":
            note = f"LSN {lsn} over {lsn_text(event['oldLsn'])}; {event['sectors']} sectors differ"
            return Line("server", f"writes {page_name(event['page'])}", note)
        case "Cut":
            return Line("server", f"cuts {name} to {event['block']} blocks")
        case "WriteCopy":
            return _copy(event)
        case "WriteControl":
            return Line(
                "server", "writes the control file", f"redo point {lsn_text(event['redo'])}"
            )
        case "Name":
            return Line("server", f"{'creates' if event['created'] else 'names a file'} {name}")
        case "Sync":
            return Line("server", f"syncs {name}")
    return None


def _copy(event: State) -> Line:
    slot = f"slot {event['slot']} of {event['name']}"
    notes = [f"over the copy of {page_name(event['oldPage'])}"] if event["oldPage"] else []
    if not event["page"]:
        return Line("server", f"empties {slot}", "".join(notes))
    notes.insert(0, f"LSN {lsn_text(event['lsn'])}{'' if event['valid'] else ', not valid'}")
    return Line("server", f"copies {page_name(event['page'])} into {slot}", "; ".join(notes))
