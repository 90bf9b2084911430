"""What NetworkPolicies allow, worked out from their text. No packet is sent."""

from collections.abc import Mapping
from ipaddress import ip_address, ip_network

from bed.util import Json


def allows(
    policies: list[Json], to: str | Mapping[str, str], port: int, protocol: str = "TCP"
) -> bool:
    """Whether an unlabelled pod may reach an address, or a pod in a namespace so labelled."""
    specs = [policy["spec"] for policy in policies]
    binding = [s for s in specs if "Egress" in s["policyTypes"] and not s.get("podSelector")]
    return not binding or any(
        _to_peer(rule, to) and _to_port(rule, port, protocol)
        for spec in binding
        for rule in spec.get("egress", [])
    )


def _to_peer(rule: Json, to: str | Mapping[str, str]) -> bool:
    def matches(peer: Json) -> bool:
        if not isinstance(to, str):
            selector = peer.get("namespaceSelector")
            return selector is not None and selector.get("matchLabels", {}).items() <= to.items()
        if not (block := peer.get("ipBlock")):
            return False
        inside = [
            ip_address(to) in ip_network(n) for n in (block["cidr"], *block.get("except", []))
        ]
        return inside[0] and not any(inside[1:])

    return not rule.get("to") or any(map(matches, rule["to"]))


def _to_port(rule: Json, port: int, protocol: str) -> bool:
    return not rule.get("ports") or any(
        (one["protocol"], one.get("port", port)) == (protocol, port) for one in rule["ports"]
    )
