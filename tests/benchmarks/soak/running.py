"""Submitting a soak's workflows in rounds, and killing the controller in each."""

from tests.benchmarks.soak.trial import Trial
from tests.harness.api import Api, Object
from tests.harness.processes import Controller


async def soak(
    api: Api, namespace: str, controller: Controller, workflows: int, kills: int, seed: int, patience: float
) -> Object:
    """`patience` is the seconds that one round, or the end, may take."""
    trial, unfinished, rounds = Trial(api, namespace, [controller], seed, patience), [], kills or 1

    async def script() -> None:
        controller.start()
        for number in range(rounds):
            earlier = trial.pods_due()
            await trial.submit(workflows * (number + 1) // rounds - workflows * number // rounds)
            if kills:  # Just after a pod that only the present process can have made, so it is at work.
                await trial.until_pods(trial.chance.randint(earlier + 1, trial.pods_due() - 1))
                await trial.pause(trial.chance.uniform(0, 0.05))
                controller.restart()
                unfinished.append(len(await trial.unfinished(trial.workflows)))

    report = await trial.run(script)
    return report | {"kills": controller.process.restarts, "fewest_unfinished_at_a_kill": min(unfinished, default=None)}
