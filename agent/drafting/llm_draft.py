"""Checks in words: Claude drafts a test, it is run on fixtures, and a rejected test goes back for repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langsmith import tracing_context

from ...errors import MacError
from ...prompts import load_prompt
from ...tools.clients.claude import Claude, Conversation, NoAnswer
from .llm_answer import DraftedAnswer, ExampleTable, as_draft
from .llm_context import model_context
from .proof import prove_quickly
from .proof.check_status import PASSES_FAILING_EXAMPLE
from .suite import CheckStatus, Draft, Subject

# One draft and two repairs.
ATTEMPTS = 3


@dataclass(frozen=True)
class Attempt:
    """The progress of Claude's draft for one check."""

    # With no tests unless the answer was accepted.
    draft: Draft
    conversation: Conversation[DraftedAnswer]
    answer: DraftedAnswer | None = None
    # What Claude must fix.
    problem: str = ""
    # Rows that an earlier test let through. A repair must catch these, and not bring easier ones.
    missed: list[ExampleTable] | None = None
    is_done: bool = False


class DraftingState(TypedDict):
    """The state of the graph that drafts and repairs checks in words."""

    attempts: list[Attempt]
    round: int


def draft_with_claude(drafts: Sequence[Draft], subject: Subject, claude: Claude) -> list[Attempt]:
    """All the checks go round together, so that each round makes fixtures once."""
    steps = _DraftingSteps(subject)
    graph = StateGraph(DraftingState)
    graph.add_node("write", steps.write)
    graph.add_node("validate", steps.validate)
    graph.add_edge(START, "write")
    graph.add_edge("write", "validate")
    graph.add_conditional_edges("validate", _next_step)
    system = load_prompt("draft")
    attempts = [Attempt(draft, claude.conversation(system, DraftedAnswer)) for draft in drafts]
    # A LANGSMITH_TRACING set for some other program would export the project's SQL.
    with tracing_context(enabled=False):
        return graph.compile().invoke({"attempts": attempts, "round": 0})["attempts"]


def _next_step(state: DraftingState) -> str:
    return END if state["round"] == ATTEMPTS or all(each.is_done for each in state["attempts"]) else "write"


@dataclass
class _DraftingSteps:
    subject: Subject

    def write(self, state: DraftingState) -> DraftingState:
        attempts = [each if each.is_done else self._ask_claude(each) for each in state["attempts"]]
        return {"attempts": attempts, "round": state["round"] + 1}

    def validate(self, state: DraftingState) -> DraftingState:
        attempts = list(state["attempts"])
        compiled: dict[int, Draft] = {}
        for index, attempt in enumerate(attempts):
            if attempt.answer and not attempt.is_done:
                try:
                    compiled[index] = as_draft(attempt.answer, attempt.draft.check, self.subject)
                except MacError as error:
                    attempts[index] = _rejected(attempt, str(error))
        tried = prove_quickly(self.subject, list(compiled.values())) if compiled else []
        for (index, draft), proven in zip(compiled.items(), tried, strict=True):
            # A test that the model or the fixtures break is sound. Sending it back would invite a looser one.
            attempts[index] = (
                _rejected(attempts[index], proven.reason)
                if proven.status is CheckStatus.REJECTED
                else replace(attempts[index], draft=draft, is_done=True)
            )
        return {"attempts": attempts, "round": state["round"]}

    def _ask_claude(self, attempt: Attempt) -> Attempt:
        check = attempt.draft.check.model_dump(include={"scope", "basis", "rule", "when"}, exclude_none=True)
        question = (
            f"That answer was refused. {attempt.problem}\nMend it, and keep to the whole rule."
            if attempt.problem
            else model_context(self.subject, {"check": check})
        )
        try:
            answer = attempt.conversation.ask(question)
        except NoAnswer as reason:
            unanswered = replace(attempt.draft, status=CheckStatus.NEEDS_MODEL, reason=str(reason))
            return replace(attempt, draft=attempt.draft if attempt.problem else unanswered, is_done=True)
        if answer.form == "none":
            return replace(
                _rejected(attempt, f"Claude found no test for it: {answer.explanation}"), is_done=True
            )
        return replace(
            attempt, answer=answer.model_copy(update={"failing": attempt.missed or answer.failing})
        )


def _rejected(attempt: Attempt, problem: str) -> Attempt:
    draft = replace(attempt.draft, status=CheckStatus.REJECTED, reason=problem)
    missed = (
        attempt.answer.failing if attempt.answer and PASSES_FAILING_EXAMPLE in problem else attempt.missed
    )
    return replace(attempt, draft=draft, answer=None, problem=problem, missed=missed)
