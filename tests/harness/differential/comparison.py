"""The verdict on one case."""

import dataclasses
import json
from collections import Counter
from pathlib import Path

from tests.harness.api import Object
from tests.harness.differential import accepted
from tests.harness.differential.accepted.runs import Graph, Runs
from tests.harness.differential.differences import Difference, differences
from tests.harness.differential.facts import Facts, facts_of
from tests.harness.differential.runs import Run, Side, key_of

_FURTHER_ARGO_RUNS = 2


@dataclasses.dataclass
class Verdict:
    unlisted: list[Difference]
    accepted: Counter[str]  # By rule.
    argo: Facts
    tiphys: Facts
    is_dropped: bool = False  # Argo's own runs disagree.


class Comparison:
    """`saved` is a folder that keeps Argo's runs, so that a case need only be run again under Tiphys."""

    def __init__(self, argo: Side, tiphys: Side, saved: Path | None) -> None:
        self._argo, self._tiphys, self._saved = argo, tiphys, saved

    async def first_look(self, case: Object) -> Verdict:
        argo = await self._under_argo(case, 0)
        return judge(case, argo, facts_of(await self._tiphys.run(case)))

    async def verdict(self, case: Object) -> Verdict:
        """An unlisted difference counts only if Argo agrees with itself."""
        verdict = await self.first_look(case)
        for attempt in range(1, _FURTHER_ARGO_RUNS + 1):
            if verdict.unlisted and not verdict.is_dropped:
                again = judge(case, await self._under_argo(case, attempt), verdict.tiphys)
                verdict.is_dropped = again.unlisted != verdict.unlisted
        return verdict

    async def _under_argo(self, case: Object, attempt: int) -> Facts:
        if self._saved is None:
            return facts_of(await self._argo.run(case))
        file = self._saved / f"{key_of(case)}-{attempt}.json"
        if not file.exists():
            file.write_text(json.dumps(vars(await self._argo.run(case))))
        return facts_of(Run(**json.loads(file.read_text())))


def judge(case: Object, argo: Facts, tiphys: Facts) -> Verdict:
    verdict = Verdict([], Counter(), argo, tiphys)
    runs = Runs(case, Graph(argo), Graph(tiphys))
    for difference in differences(argo, tiphys):
        if rule := accepted.rule_for(difference, runs):
            verdict.accepted[rule] += 1
        else:
            verdict.unlisted.append(difference)
    return verdict
