"""Calls Dash callbacks as a browser would."""

from tests.server.clients import ok


def callbacks(client):
    """Those that run on the server."""
    listed = ok(client.get("/_dash-dependencies"))
    return [callback for callback in listed if not callback["clientside_function"]]


def reads(callback):
    return {each["id"] for each in callback["inputs"] + callback["state"]}


def fire(client, callback, values, trigger=None):
    return client.post("/_dash-update-component", json=request_body(callback, values, trigger))


def request_body(callback, values, trigger=None):
    """`values` are the inputs' and states', by component id. `trigger` is the one that changed."""
    changed = next(each for each in callback["inputs"] if trigger in (None, each["id"]))
    targets = [each.rpartition(".") for each in callback["output"].strip(".").split("...")]
    outputs = [{"id": name, "property": prop} for name, _, prop in targets]
    body = {
        "output": callback["output"],
        "outputs": outputs if callback["output"].startswith("..") else outputs[0],
        "changedPropIds": ["{id}.{property}".format(**changed)],
    }
    for part in ("inputs", "state"):
        body[part] = [each | {"value": values.get(each["id"])} for each in callback[part]]
    return body


def act(client, action, **fields):
    """Send a form of the page, and return what came of it."""
    (callback,) = (each for each in callbacks(client) if "action" in reads(each))
    sent = {"name": action, "fields": {name: [value] for name, value in fields.items()}}
    outcome = ok(fire(client, callback, {"action": sent}))["response"]["outcome"]["data"]
    assert "error" not in outcome, outcome
    return outcome
