"""Follows docs/so101.md with the simulated arm and the scripted person of `stand_in.py`.

Usage: python benchmarks/arm.py PART

grasp        Records 50 demonstrations in LeRobot's format, and trains with `env=none`. The policy
             is scored with and without latency.
corrections  Trains briefly on 5 demonstrations. That policy is fine-tuned on 20 corrected roll-outs
             from starts at which it fails, and on 20 further demonstrations.

A policy drives the arm through `fastwam serve` and the plugin's control loop, in simulated time.
"""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from jobs import FASTWAM, RUNS, Row, result, save, train
from stand_in import FPS, JOINTS, MOST_STEPS, VIEWS, Arm, Person

from fastwam.control import Planner
from fastwam.control.connections import Client

sys.path.append(str(Path(__file__).parents[1]))
from tests import scripted_arm

FOLDER = RUNS / "arm"
CAMERAS = [f"observation.images.{name}" for name in VIEWS]
JOB = ["env=none", "algo=flow", "algo.frames=true", "data.transforms=[{type:relative_joints}]"]
LEAD = 4  # steps, which are the plugin's 0.2 s
SCORED, CORRECTED = 10_000, 20_000  # the first seeds of those episodes
TAKE_OVER = 70  # the latest step at which the person takes over, by when a grasp is overdue
LINGER = 10  # steps that a recording goes on for after its success

Episode = dict[str, np.ndarray]


class LateAnswers(Executor):
    """Holds each answer back for so many calls of `tick`."""

    def __init__(self, steps: int) -> None:
        self._steps, self._left, self.has_answered = steps, -1, False

    def submit(self, ask: Callable[..., Any], /, *args: Any) -> Future[Any]:
        self._answer, self._future, self._left = ask(*args), Future(), self._steps + 1
        self.tick()
        return self._future

    def tick(self) -> None:
        self._left -= 1
        if has_answered := not self._left:
            self._future.set_result(self._answer)
        self.has_answered = has_answered


def play(arm: Arm, seed: int, client: Client | None, latency: int = 0, helps: bool = False) -> Any:
    """Return an episode's columns, and whether it succeeded. Without a client, the person acts."""
    arm.reset(seed)
    person, answers, rows, successes = Person(seed), LateAnswers(latency), [], 0
    planner = client and Planner(client.spec, client.ask, FPS, LEAD, executor=answers)
    for step in range(MOST_STEPS + helps * TAKE_OVER):
        seen, joints = arm.get_observation(), arm.joints
        planner = None if helps and (step >= TAKE_OVER or person.sees_a_miss(arm)) else planner
        answers.tick()
        action = planner.step(seen, patience=0) if planner else person.act(arm)
        arm.send_action(arm.command if action is None else action)
        row = {"action": arm.command, scripted_arm.STATE: joints, "timestamp": step / FPS}
        row |= {key: seen[name] for key, name in zip(CAMERAS, VIEWS, strict=True)}
        rows.append(row | {"intervention": not planner, "new_chunk": answers.has_answered})
        if (successes := successes + arm.has_succeeded) >= (1 if planner else LINGER):
            break
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}, successes > 0


def write(name: str, episodes: Iterator[Episode], number: int, corrected: bool = False) -> Path:
    if not (folder := FOLDER / name).exists():
        dropped = {"new_chunk"} if corrected else {"new_chunk", "intervention"}
        kept = [{k: x[k] for k in x.keys() - dropped} for x in islice(episodes, number)]
        scripted_arm.write(folder, kept, "Lift the puck", CAMERAS, JOINTS, FPS)
    return folder


def demonstrations(arm: Arm, first_seed: int) -> Iterator[Episode]:
    played = (play(arm, seed, None) for seed in count(first_seed))
    return (episode for episode, success in played if success)


def corrections(arm: Arm, client: Client) -> Iterator[Episode]:
    failed = (seed for seed in range(CORRECTED, CORRECTED + 500) if not play(arm, seed, client)[1])
    played = (play(arm, seed, client, helps=True) for seed in failed)
    return (episode for episode, success in played if success)


@contextmanager
def served(run: Path) -> Iterator[Client]:
    command = [*FASTWAM, "serve", f"checkpoint={run}/checkpoints/last", "port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(filter(None, (re.search(r"ws://[\d.:]+", x) for x in server.stdout)))
            with closing(Client(address[0])) as client:
                yield client
        finally:
            server.terminate()


def scores(arm: Arm, run: Path, latency: int = 0, episodes: int = 50) -> Row:
    """Return the success, and how far the commands step between chunks and within them."""
    successes, between, within = 0, [], []
    with served(run) as client:
        for seed in range(SCORED, SCORED + episodes):
            episode, success = play(arm, seed, client, latency)
            steps = np.linalg.norm(np.diff(episode["action"][:, :3], axis=0), axis=1)
            between += list(steps[episode["new_chunk"][1:]])
            within += list(steps[~episode["new_chunk"][1:]])
            successes += success
    row = {"policy": run.name, "latency_ms": 1000 * latency // FPS, "success": successes / episodes}
    row["step_ratio"] = round(float(np.mean(between) / np.mean(within)), 2)
    print(row := row | {"train_seconds": result(run)["train_seconds"]}, flush=True)
    return row


def grasp(arm: Arm) -> None:
    data = write("fifty", demonstrations(arm, 0), 50)
    run = train("arm/fifty_demonstrations", *JOB, f"data.path={data}")
    save("arm_grasp", [scores(arm, run), scores(arm, run, LEAD)])


def fine_tuning(arm: Arm) -> None:
    data = write("five", demonstrations(arm, 0), 5)
    first = train("arm/five_demonstrations", *JOB, f"data.path={data}", "steps=1500")
    rows = [scores(arm, first)]
    with served(first) as client:
        fixes = write("corrections", corrections(arm, client), 20, corrected=True)
    more = write("more", demonstrations(arm, 1000), 20)
    for name, paths in {"corrected": fixes, "more_demonstrations": f"[{data},{more}]"}.items():
        job = ["env=none", "algo=flow", f"init={first}", f"data.path={paths}", "steps=1500"]
        rows.append(scores(arm, train(f"arm/{name}", *job)))
    save("arm_corrections", rows)


if __name__ == "__main__":
    if not (part := {"grasp": grasp, "corrections": fine_tuning}.get("".join(sys.argv[1:]))):
        sys.exit(__doc__)
    part(Arm())
