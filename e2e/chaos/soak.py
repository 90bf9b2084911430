"""Random histories against the real bed. A seed fixes the steps, though not their timing."""

import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from chaos.cases import EMPTY_PAGES, FAILURES, STALE_READ
from chaos.cell import ALLOWED, FORBIDDEN, LENT, TAKEN, Cell, Spec
from chaos.checker.evidence import kind_of
from chaos.checker.invariants import replay
from chaos.stage import Rig, Stage, each, staged
from chaos.trials import Result, result
from harness import CLIENT_ID, HttpError, eventually
from harness.manifests import BINDING

HISTORIES = 16
STEPS = 12
#: Long enough for a pass to get somewhere, and too short for most to finish.
PAUSE = 1.5


@dataclass
class History:
    cell: Cell
    dice: random.Random
    end: Spec | None
    told: list[str] = field(default_factory=list)

    def step(self) -> None:
        moves: dict[Callable[[], str], int] = {
            self._edit_spec: 8,
            self._fail_calls: 5,
            self._delete_in_azure: 3,
            self._edit_policy: 2,
            self._delete: 1,
            self._lose_status: 2,
            self._strip_account: 1,
        }
        (move,) = self.dice.choices(list(moves), list(moves.values()))
        time.sleep(self.dice.random() * PAUSE / 2)
        self.told.append(move())

    def finish(self) -> None:
        cell = self.cell

        def is_not_leaving() -> bool:
            found = cell.kube.find(BINDING, "app")
            return not found or "deletionTimestamp" not in found["metadata"]

        cell.allow(ALLOWED)
        # If it stays, the checker says why.
        with suppress(AssertionError):
            eventually(is_not_leaving)
        cell.ask_for(self.end)

    def _edit_spec(self) -> str:
        identity = self.dice.choice(("first", "first", "first", "second", "third", LENT, TAKEN))
        grants = self.dice.sample(ALLOWED, self.dice.randint(0, 3))
        spec = Spec(identity, (*grants, *([FORBIDDEN] if self.dice.random() < 0.15 else [])))
        self.cell.ask_for(spec)
        return f"ask for {spec}"

    def _edit_policy(self) -> str:
        grants = tuple(self.dice.sample(ALLOWED, self.dice.randint(2, len(ALLOWED))))
        self.cell.allow(grants)
        return f"allow {grants}"

    def _delete(self) -> str:
        self.cell.ask_for(None)
        return "delete"

    def _lose_status(self) -> str:
        self.cell.lose_status()
        return "lose status"

    def _strip_account(self) -> str:
        with suppress(HttpError):
            self.cell.kube.annotate("ServiceAccount", "app", {CLIENT_ID: None})
        return "strip the account"

    def _fail_calls(self) -> str:
        rule = self.dice.choice((*FAILURES, STALE_READ, EMPTY_PAGES)).rule | {
            "skip": self.dice.randrange(6),
            "when": self.dice.choice(("before", "after")),
            "count": self.dice.randint(1, 2),
        }
        mine = {"clientId": self.cell.bed.operator.client_id, "path": self.cell.subscription}
        self.cell.bed.azure.control("POST", "faults", rule | mine)
        return f"fault {rule}"

    def _delete_in_azure(self) -> str:
        evidence, roll = self.cell.evidence, self.dice.random()
        created = {call.target for call, _ in replay(evidence) if call.by_operator}
        there = sorted(created & evidence.azure.keys())
        if not there:
            return "nothing"
        victim = there[int(roll * len(there))]
        # It may meet the operator's own write, which Azure refuses.
        with suppress(HttpError):
            self.cell.bed.azure.owner.delete(victim)
        return f"somebody deletes the {kind_of(victim)} {victim}"


def one_round(rig: Rig, seed: int) -> list[Result]:
    dice = random.Random(seed)
    with staged(rig) as stage:
        histories = []
        for _ in range(HISTORIES):
            end = dice.choice((None, Spec(), Spec("second", ALLOWED[2:]), Spec(LENT)))
            cell = stage.cell(pods=dice.randint(0, 1), ends_as=[end])
            histories.append(History(cell, random.Random(dice.random()), end))
        simulator = {"flipUnconfirmed": seed % 2 == 1}
        if astray := stage.open({history.cell: None for history in histories}, simulator):
            return [result(stage, cell, "before any fault", astray[cell]) for cell in astray]

        for _ in range(STEPS):
            each(histories, History.step)
            if upset := _upset(stage, dice):
                for history in histories:
                    history.told.append(upset)
            time.sleep(dice.random() * PAUSE)
            stage.witness.look()
        stage.bed.azure.clear_faults()
        each(histories, History.finish)

        verdicts = stage.judge([history.cell for history in histories])
        return [
            result(
                stage, one.cell, "\n    ".join([*one.told, f"end as {one.end}"]), verdicts[one.cell]
            )
            for one in histories
        ]


def _upset(stage: Stage, dice: random.Random) -> str | None:
    """Now and then, something that strikes every history at once."""
    roll = dice.random()
    if roll < 0.2:
        stage.bed.operator.stop(signal.SIGKILL)
        stage.start(stage.bed.operator)
        return "crash"
    if roll < 0.28:
        stage.proxy.expire_watches()
        return "watches expire"
    if roll < 0.32:
        stage.bed.restart_api_server()
        return "the API server restarts"
    return None
