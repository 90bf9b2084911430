"""Judges the kept results against the targets, and prints them as a Markdown table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median

from bed.util import Json

Results = Mapping[str, Json]
#: What was measured, and whether it meets the target.
Finding = tuple[str, bool]


@dataclass(frozen=True)
class Row:
    measure: str
    target: str
    #: The scenarios whose results `judge` takes, in this order.
    needs: tuple[str, ...]
    judge: Callable[..., Finding]
    peer: Callable[[Json], str] | None = None


def _calls(tally: Json) -> int:
    return int(tally["reads"] + tally["writes"])


def _overhead(single: Json) -> Finding:
    extra = [(sample["seconds"] - sample["azure"]) * 1000 for sample in single["samples"]]
    whole = median(sample["seconds"] for sample in single["samples"])
    text = f"{median(extra):.0f} ms more (worst {max(extra):.0f}), {whole:.1f} s in all"
    return text, median(extra) <= 250


def _new_calls(single: Json) -> Finding:
    most = max(map(_calls, single["samples"]))
    return str(most), most <= 6


def _throughput(run: Json) -> str:
    seconds = f"{'' if run.get('finished', True) else 'unfinished after '}{run['seconds']:.0f} s"
    return f"{seconds}, {run['throttled']:,} of {_calls(run):,} calls throttled"


def _burst(burst: Json) -> Finding:
    # Two identity writes a binding, at two a second.
    in_time = burst["seconds"] <= 1.1 * burst["bindings"]
    return _throughput(burst), in_time and burst["throttled"] < 0.01 * _calls(burst)


def _lead(burst: Json, tofu: Json) -> Finding:
    ratio = tofu["burst"]["seconds"] / burst["seconds"]
    bound = "" if tofu["burst"]["finished"] else "over "
    return f"{bound}{ratio:.1f} times as fast", ratio > 1


def _check(most_reads: float) -> Callable[[Json], Finding]:
    def judge(drift: Json) -> Finding:
        check = drift["check"]
        reads = check["reads"] / drift["bindings"]
        text = f"{reads:.2f} reads each, {_writes(check)}"
        return text, reads <= most_reads and not check["writes"] + check["kubeWrites"]

    return judge


def _peer_check(tofu: Json) -> str:
    if not (check := tofu.get("check")):
        return "not reached"
    answered = (check["reads"] - check["throttled"]) / tofu["bindings"]
    text = f"{answered:.2f} reads each, and {check['throttled']} throttled"
    return text if check["finished"] else f"unfinished after {text}"


def _writes(check: Json) -> str:
    return f"{check['writes']} Azure and {check['kubeWrites']} Kubernetes writes"


def _restart(drift: Json) -> Finding:
    restart = drift["restart"]
    text = f"{_writes(restart)}, {restart['throttled']} throttled, {restart['seconds']:.0f} s"
    return text, not restart["writes"] + restart["kubeWrites"] + restart["throttled"]


def _slowdown(busy: list[float], idle: list[float]) -> Finding:
    ratio = median(busy) / median(idle)
    times = f"{median(busy):.1f} s (worst {max(busy):.1f}), idle {median(idle):.1f} s"
    return f"{ratio:.2f} times: {times}", ratio <= 2


def _bad_day(run: Json) -> Finding:
    """The first meets the trouble at its worst, so the slowest one counts."""
    ratio = max(run["busy"]) / median(run["idle"])
    times = ", ".join(f"{seconds:.1f}" for seconds in run["busy"])
    return f"{ratio:.2f} times: {times} s, idle {median(run['idle']):.1f} s", ratio <= 2


def _without_pauses(run: Json) -> Finding:
    """No client can shorten a `Retry-After`, so this is the share that azbind answers for."""
    own = [busy - paused for busy, paused in zip(run["busy"], run["paused"], strict=True)]
    return _bad_day(run | {"busy": own})


def _admission(run: Json) -> Finding:
    times = zip(run["milliseconds"], run["bindings"], strict=True)
    ratio = max(run["milliseconds"]) / run["milliseconds"][0]
    return f"{ratio:.2f} times: " + ", ".join(
        f"{ms:.1f} ms with {n}" for ms, n in times
    ), ratio <= 2


def _first_delete(quarantine: Json) -> Finding:
    seconds = quarantine["seconds"]
    text = f"{median(seconds):.2f} s (worst {max(seconds):.2f}), {quarantine['waiting']} waiting"
    return text, max(seconds) <= 1


def _only_roles(kinds: Json) -> Finding:
    roles = kinds["roles"]
    new, check, bindings = _calls(roles["new"]), _calls(roles["check"]), roles["check"]["bindings"]
    text = f"{new} when new, {check} in a check of {bindings}, {roles['graphTokens']} Graph tokens"
    return text, new <= 5 and check <= bindings + 4 and not roles["graphTokens"]


def _shared_reads(kinds: Json) -> Finding:
    places, by = kinds["others"]["places"], kinds["others"]["check"]["by"]
    text = f"{by['vaults']} of {places} vaults, {by['accounts']} of {places} accounts"
    return text, max(by["vaults"], by["accounts"]) <= places


def _graph_reads(kinds: Json) -> Finding:
    check = kinds["others"]["check"]
    by, bindings = check["by"], check["bindings"]
    text = f"{by['groups']} of groups, {by['appRoles']} of app roles, {by['otherGraph']} others"
    in_all = by["groups"] + by["appRoles"] + by["otherGraph"]
    return text, max(by["groups"], by["appRoles"]) <= bindings and in_all <= 2 * bindings


def _memory(mib: float, most: int) -> Finding:
    return f"{mib:.1f} MiB", mib <= most


def _growth(scale: Json) -> Finding:
    first, last = scale["steps"][0], scale["steps"][-1]
    size, cpu, memory = (last[name] / first[name] for name in ("bindings", "cpuSeconds", "peakMiB"))
    text = f"{cpu:.1f} times the CPU and {memory:.1f} times the memory for {size:g} times as many"
    return text, max(cpu, memory) <= size


ROWS = (
    Row(
        "One binding, over Azure's critical path",
        "250 ms more",
        ("single",),
        _overhead,
        lambda tofu: f"{tofu['single']['seconds']:.1f} s in all",
    ),
    Row(
        "ARM calls for a new binding",
        "6",
        ("single",),
        _new_calls,
        lambda tofu: str(_calls(tofu["single"])),
    ),
    Row(
        "{fleet} bindings at once",
        "{deadline} s, under 1% throttled",
        ("burst",),
        _burst,
        lambda tofu: _throughput(tofu["burst"]),
    ),
    Row("The same, against OpenTofu", "Ahead", ("burst", "opentofu"), _lead),
    Row(
        "Drift check of {fleet}", "1.1 reads each, no writes", ("drift",), _check(1.1), _peer_check
    ),
    Row(
        "The same, without the subscription's listing",
        "2.1 reads each, no writes",
        ("narrow",),
        _check(2.1),
    ),
    Row(
        "Calls for only ARM roles, with Graph on",
        "5, 1 each and 4 more, none",
        ("kinds",),
        _only_roles,
    ),
    Row("Reads in a check of {fleet} with the other kinds", "1 of each", ("kinds",), _shared_reads),
    Row("Graph reads in that check", "1 for each kind and binding", ("kinds",), _graph_reads),
    Row("Restart with {fleet} settled", "No writes, none throttled", ("drift",), _restart),
    Row(
        "A new binding while {fleet} wait",
        "Twice its idle time",
        ("fairness",),
        lambda fairness: _slowdown(fairness["crowded"], fairness["idle"]),
    ),
    Row("A quarantine's first delete while {fleet} wait", "1 s", ("quarantine",), _first_delete),
    Row(
        "A new binding during a drift check",
        "Twice its idle time",
        ("drift", "fairness"),
        lambda drift, fairness: _slowdown(drift["during"], fairness["idle"]),
    ),
    *(
        Row(f"A new binding {when}", "Twice its idle time", (name,), _bad_day)
        for name, when in (
            ("profile_edit", "just after a profile edit"),
            ("outage", "after an outage"),
            ("missing_scopes", "beside {fleet} that wait for a scope"),
            ("throttling", "during throttling"),
        )
    ),
    Row("The same, less Azure's Retry-After", "The same", ("throttling",), _without_pauses),
    Row(
        "Peak memory, idle",
        "24 MiB",
        ("single",),
        lambda single: _memory(single["peakMiB"], 24),
        lambda tofu: f"{tofu['single']['peakMiB']:.0f} MiB for one binding",
    ),
    Row(
        "Peak memory, {most} bindings and {pods} pods, through a relist and two drift checks",
        "48 MiB",
        ("scale",),
        lambda scale: _memory(scale["checkedMiB"], 48),
    ),
    Row(
        "The same, with {large} bindings and {largePods} pods",
        "128 MiB",
        ("large",),
        lambda large: _memory(large["checkedMiB"], 128),
    ),
    Row("Admitting a pod", "Twice its time with one binding", ("admission",), _admission),
    Row("CPU and memory, {least} to {most} bindings", "Linear", ("scale",), _growth),
)


def render(results: Results, sizes: Mapping[str, str]) -> str:
    lines = ["| Measure | Target | azbind | | OpenTofu |", "|---|---|---|---|---|"]
    tofu = results.get("opentofu")
    for row in ROWS:
        text, verdict = "", "NOT MEASURED"
        if all(name in results for name in row.needs):
            text, met = row.judge(*(results[name] for name in row.needs))
            verdict = "met" if met else "**missed**"
        peer = "" if not row.peer else row.peer(tofu) if tofu else "NOT MEASURED"
        cells = row.measure.format_map(sizes), row.target.format_map(sizes), text, verdict, peer
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
