"""Changes under given paths need a named check, a spawned reviewer, or both."""

import json
from dataclasses import dataclass

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import review_gate, spawn_gate
from wit_world.imports import facts
from wit_world.imports.types import Finding, Verdict, Verdict_Allow, Verdict_Deny


@dataclass
class Rule:
    path: str
    check: str | None = None
    reviewer: bool = False


def parse(settings: str) -> list[Rule]:
    entries = json.loads(settings).items()
    return [Rule(path.strip("/"), **needs) for path, needs in entries]


def overlap(a: str, b: str) -> bool:
    return a == "." or f"{a}/".startswith(f"{b}/") or f"{b}/".startswith(f"{a}/")


def judge(by_supervisor: bool) -> Verdict:
    task = facts.current_task()
    if task is None:
        return Verdict_Allow()
    for rule in parse(facts.settings()):
        if not any(overlap(path, rule.path) for path in task.writes + task.files):
            continue
        if rule.check and rule.check not in task.checks:
            message = f"Allocate work on {rule.path} with checks: ['{rule.check}']."
            return Verdict_Deny(Finding("required_check", message))
        if rule.reviewer and by_supervisor:
            message = f"{rule.path} needs a reviewer: call result_check, then spawn it."
            return Verdict_Deny(Finding("required_reviewer", message))
    return Verdict_Allow()


class SpawnGate(exports.SpawnGate):
    """Asks for the check while it can still be added."""

    def evaluate(self, request: spawn_gate.Request) -> Verdict:
        return judge(False) if request.step == "allocate" else Verdict_Allow()


class ReviewGate(exports.ReviewGate):
    def evaluate(self, request: review_gate.Request) -> Verdict:
        if request.step != "verify" or not request.approved:
            return Verdict_Allow()
        is_person = facts.caller().kind == "operator"
        return judge(request.relation in ("parent", "ancestor") and not is_person)


class SettingsCheck(exports.SettingsCheck):
    def validate(self, settings: str) -> None:
        try:
            parse(settings)
        except TypeError as error:
            raise Err(str(error)) from error
