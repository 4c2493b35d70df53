"""The checker's view of preemption: who may be named, and by whom.

A release counts from the moment at which its call began, so no fault is invented.
"""

from collections import defaultdict

PREEMPTED = "instance.preempted"
_ENDS = ("placement.selected", "placement.failed")


def wrong_victims(record):
    """A line for each fault."""
    requests = {request["request_id"]: request for request in record.requests}
    births = {
        name: request
        for request in record.requests
        for name in request["instance_ids"]
        if request.get("action", "place") == "place"
    }
    edited = {e.name for e in record.edits if e.kind == "instance" and "project" in e.patch}
    gone_at = _departures(record, requests)
    ended, notices = set(), defaultdict(dict)
    for position, event in enumerate(record.events):
        if event["type"] in _ENDS:
            ended.add(event["request_id"])
            has_named = bool(notices.pop(event["request_id"], None))
            if event.get("cause") == "preemption" and not has_named:
                yield f"{event['request_id']} is said to have preempted, and named no VM"
        if event["type"] != PREEMPTED:
            continue
        by, asked = event["by"], requests[event["by"]]
        if by in ended or not asked.get("preempt"):
            yield f"{by} names victims, and is not waiting to preempt"
        for name, at in notices[by].items():
            if at != event["time"] and gone_at.get(name, position + 1) > position:
                yield f"{by} names more victims, while {name} is still there"
        for name in event["instance_ids"]:
            born = births[name]
            if not born.get("preemptible") or born.get("priority", 0) >= asked.get("priority", 0):
                yield f"{by} names {name}, which it may not preempt"
            if name not in edited and event["project"] != born.get("project", "default"):
                yield f"{event['project']} is told of {name}, which is not its own"
            if any(name in named for named in notices.values()):
                yield f"{name} is named twice at once"
            notices[by][name] = event["time"]


def leftovers(record):
    """What is still kept, or awaited, although every request has ended."""
    for each in record.owners:
        if each["kept"]:
            yield f"{each.get('name') or each['project']} still keeps {each['kept']}"
    for vm in record.instances or ():
        if vm.get("preempted_by"):
            yield f"{vm['instance_id']} is still awaited by {vm['preempted_by']}"


def _departures(record, requests):
    """By VM, the earliest place among the events at which it may have let go of its room."""
    found = [(each.after, each.instance_id) for each in record.changes if each.kind == "release"]
    for position, event in enumerate(record.events):
        request = requests.get(event["request_id"], {})
        if event["type"] == "allocation.expired":
            found += [(position, name) for name in event["instance_ids"]]
        elif event["type"] == "placement.failed" and request.get("action") == "retry":
            found += [(position, name) for name in request["instance_ids"]]
    return {name: position for position, name in sorted(found, reverse=True)}
