"""Random histories against the real bed. A seed fixes the steps, though not their timing."""

import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from chaos.cases import EMPTY_PAGES, FAILURES, STALE_READ
from chaos.cell import ALLOWED, EXISTING, FORBIDDEN, TAKEN, Cell, Spec
from chaos.checker.replay import made_by_operator
from chaos.experiment import Experiment, RunOptions, each, new_experiment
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
    rng: random.Random
    end: Spec | None
    steps: list[str] = field(default_factory=list)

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
        (move,) = self.rng.choices(list(moves), list(moves.values()))
        time.sleep(self.rng.random() * PAUSE / 2)
        self.steps.append(move())

    def finish(self) -> None:
        cell = self.cell

        def is_not_terminating() -> bool:
            found = cell.kube.find(BINDING, "app")
            return not found or "deletionTimestamp" not in found["metadata"]

        cell.allow(ALLOWED)
        # If it stays, the checker says why.
        with suppress(AssertionError):
            eventually(is_not_terminating)
        cell.apply(self.end)

    def _edit_spec(self) -> str:
        identity = self.rng.choice(("first", "first", "first", "second", "third", EXISTING, TAKEN))
        grants = self.rng.sample(ALLOWED, self.rng.randint(0, 3))
        spec = Spec(identity, (*grants, *([FORBIDDEN] if self.rng.random() < 0.15 else [])))
        self.cell.apply(spec)
        return f"ask for {spec}"

    def _edit_policy(self) -> str:
        grants = tuple(self.rng.sample(ALLOWED, self.rng.randint(2, len(ALLOWED))))
        self.cell.allow(grants)
        return f"allow {grants}"

    def _delete(self) -> str:
        self.cell.apply(None)
        return "delete"

    def _lose_status(self) -> str:
        self.cell.lose_status()
        return "lose status"

    def _strip_account(self) -> str:
        with suppress(HttpError):
            self.cell.kube.annotate("ServiceAccount", "app", {CLIENT_ID: None})
        return "strip the account"

    def _fail_calls(self) -> str:
        rule = self.rng.choice((*FAILURES, STALE_READ, EMPTY_PAGES)).rule | {
            "skip": self.rng.randrange(6),
            "when": self.rng.choice(("before", "after")),
            "count": self.rng.randint(1, 2),
        }
        mine = {"clientId": self.cell.bed.operator.client_id, "path": self.cell.subscription}
        self.cell.bed.azure.control("POST", "faults", rule | mine)
        return f"fault {rule}"

    def _delete_in_azure(self) -> str:
        evidence, roll = self.cell.evidence, self.rng.random()
        there = sorted(made_by_operator(evidence) & {*evidence.azure, *evidence.grants})
        if not there:
            return "nothing"
        target = there[int(roll * len(there))]
        # It may meet the operator's own write, which Azure refuses.
        with suppress(HttpError):
            self.cell.bed.azure.owner.delete(target)
        return f"somebody deletes {target}"


def one_round(options: RunOptions, seed: int) -> list[Result]:
    rng = random.Random(seed)
    with new_experiment(options) as experiment:
        histories = []
        for _ in range(HISTORIES):
            end = rng.choice((None, Spec(), Spec("second", ALLOWED[2:]), Spec(EXISTING)))
            cell = experiment.cell(pods=rng.randint(0, 1), ends_as=(end, None))
            histories.append(History(cell, random.Random(rng.random()), end))
        simulator = {"flipUnconfirmed": seed % 2 == 1}
        if failed := experiment.set_up(
            {history.cell: (None, None) for history in histories}, simulator
        ):
            return [result(experiment, cell, "before any fault", failed[cell]) for cell in failed]

        for _ in range(STEPS):
            each(histories, History.step)
            if fault := _global_fault(experiment, rng):
                for history in histories:
                    history.steps.append(fault)
            time.sleep(rng.random() * PAUSE)
            experiment.recorder.refresh()
        experiment.bed.azure.clear_faults()
        each(histories, History.finish)

        verdicts = experiment.violations([history.cell for history in histories])
        return [
            result(
                experiment,
                one.cell,
                "\n    ".join([*one.steps, f"end as {one.end}"]),
                verdicts[one.cell],
            )
            for one in histories
        ]


def _global_fault(experiment: Experiment, rng: random.Random) -> str | None:
    """Sometimes injects a fault that affects every history, and returns its name."""
    roll = rng.random()
    if roll < 0.2:
        experiment.bed.operator.stop(signal.SIGKILL)
        experiment.start(experiment.bed.operator)
        return "crash"
    if roll < 0.28:
        experiment.proxy.expire_watches()
        return "watches expire"
    if roll < 0.32:
        experiment.bed.restart_api_server()
        return "the API server restarts"
    return None
