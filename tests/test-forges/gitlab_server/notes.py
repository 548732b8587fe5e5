"""Operations on a merge request's notes, and on the diff that they can be placed on."""

from forge_server.messages import Json, Reply

from . import quick_actions
from .merge_requests import ONE, diff_refs, numbered
from .routes import PAGED, Call, route
from .state import Account, MergeRequest, State, now, refuse


def add(
    state: State, request: MergeRequest, author: Account, body: str, **more: Json
) -> Json:
    request.updated_at = time = now()
    note = {"id": next(state.ids), "type": None, "body": body, "system": False}
    note |= {"author": author.show(), "created_at": time, "updated_at": time} | more
    request.notes.append(note)
    return note


def text_of(call: Call) -> str:
    text, _ = quick_actions.extract(call.state, call["body"])
    if not text:
        raise refuse(400, '400 Bad request - Note {:note=>["can\'t be blank"]}')
    return text


def own_note(call: Call) -> Json:
    for note in numbered(call).notes:
        if str(note["id"]) == call["note_id"]:
            if note["system"] or note["author"]["id"] != call.account.id:
                raise refuse(403, "403 Forbidden")
            return note
    raise refuse(404, "404 Not found")


@route(f"GET {ONE}/notes", f"order_by sort {PAGED}")
def list_notes(call: Call) -> Reply:
    return call.page(call.ordered(numbered(call).notes, "created_at", "desc"))


@route(f"POST {ONE}/notes", "body")
def create_note(call: Call) -> Reply:
    return Reply(201, add(call.state, numbered(call), call.account, text_of(call)))


@route(f"PUT {ONE}/notes/{{note_id}}", "body")
def update_note(call: Call) -> Reply:
    note = own_note(call)
    note |= {"body": text_of(call), "updated_at": now()}
    return Reply(200, note)


@route(f"DELETE {ONE}/notes/{{note_id}}")
def delete_note(call: Call) -> Reply:
    numbered(call).notes.remove(own_note(call))
    return Reply(204)


@route(f"GET {ONE}/diffs", PAGED)
def list_diffs(call: Call) -> Reply:
    request = numbered(call)
    refs = diff_refs(request)
    diffs = request.project.diffs(refs["start_sha"], refs["head_sha"])
    return call.page(
        [{"old_path": path, "new_path": path, "diff": it} for path, it in diffs.items()]
    )


@route(f"POST {ONE}/discussions", "body position")
def create_discussion(call: Call) -> Reply:
    request, more = numbered(call), {"type": "DiscussionNote"}
    if position := call.arguments.get("position"):
        refs = diff_refs(request)
        shown = request.project.shown_lines(
            refs["start_sha"], refs["head_sha"], position["new_path"]
        )
        is_current = all(position[name] == id for name, id in refs.items())
        # An unchanged line is found only by both of its numbers.
        place = position["new_line"], position.get("old_line")
        if not is_current or place not in shown.items():
            raise refuse(400, '400 Bad request - Note {:line_code=>["is invalid"]}')
        more = {"type": "DiffNote", "position": position}
    note = add(call.state, request, call.account, text_of(call), **more)
    return Reply(201, {"id": f"{note['id']:040x}", "notes": [note]})
